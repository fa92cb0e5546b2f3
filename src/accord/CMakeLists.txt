gradwire_add_layer(gradwire_accord INTO gradwire SOURCES failure_relay.cpp texts.cpp)
