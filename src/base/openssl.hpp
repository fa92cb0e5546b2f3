#pragma once

#include <openssl/crypto.h>

namespace gradwire {

/// Before OpenSSL is first used. Otherwise `exit` frees its state under our threads, which still shake hands
/// and renew leases. In a program that has used OpenSSL already, this changes nothing.
inline void keep_openssl_through_exit() { OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr); }

}  // namespace gradwire
