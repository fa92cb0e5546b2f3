// The communicator's collectives and messages, each as a Request.

#include <gradwire/communicator.hpp>

#include "collective/backstage.hpp"
#include "collective/request.hpp"

namespace gradwire {

void Communicator::allreduce(Buffer values, ReduceOp op, Stream stream) {
  Backstage::run(*this, {Collective::allreduce, values, stream, op});
}

Work Communicator::allreduce_async(Buffer values, ReduceOp op, Stream stream) {
  return Backstage::start(*this, {Collective::allreduce, values, stream, op});
}

void Communicator::reduce(Buffer values, int root, ReduceOp op, Stream stream) {
  Backstage::run(*this, {Collective::reduce, values, stream, op, root});
}

Work Communicator::reduce_async(Buffer values, int root, ReduceOp op, Stream stream) {
  return Backstage::start(*this, {Collective::reduce, values, stream, op, root});
}

void Communicator::broadcast(Buffer values, int root, Stream stream) {
  Backstage::run(*this, {Collective::broadcast, values, stream, {}, root});
}

Work Communicator::broadcast_async(Buffer values, int root, Stream stream) {
  return Backstage::start(*this, {Collective::broadcast, values, stream, {}, root});
}

void Communicator::reduce_scatter(Blocks<Buffer> values, ReduceOp op, Stream stream) {
  Backstage::run(*this, {Collective::reduce_scatter, values, stream, op});
}

Work Communicator::reduce_scatter_async(Blocks<Buffer> values, ReduceOp op, Stream stream) {
  return Backstage::start(*this, {Collective::reduce_scatter, values, stream, op});
}

void Communicator::allgather(Blocks<Buffer> values, Stream stream) {
  Backstage::run(*this, {Collective::allgather, values, stream});
}

Work Communicator::allgather_async(Blocks<Buffer> values, Stream stream) {
  return Backstage::start(*this, {Collective::allgather, values, stream});
}

void Communicator::gather(ConstBuffer part, Blocks<Buffer> all, int root, Stream stream) {
  Backstage::run(*this, {Collective::gather, all, stream, {}, root, part});
}

Work Communicator::gather_async(ConstBuffer part, Blocks<Buffer> all, int root, Stream stream) {
  return Backstage::start(*this, {Collective::gather, all, stream, {}, root, part});
}

void Communicator::scatter(Blocks<ConstBuffer> all, Buffer part, int root, Stream stream) {
  Backstage::run(*this, {Collective::scatter, part, stream, {}, root, all});
}

Work Communicator::scatter_async(Blocks<ConstBuffer> all, Buffer part, int root, Stream stream) {
  return Backstage::start(*this, {Collective::scatter, part, stream, {}, root, all});
}

void Communicator::alltoall(Blocks<ConstBuffer> input, Blocks<Buffer> output, Stream stream) {
  Backstage::run(*this, {Collective::alltoall, output, stream, {}, {}, input});
}

Work Communicator::alltoall_async(Blocks<ConstBuffer> input, Blocks<Buffer> output, Stream stream) {
  return Backstage::start(*this, {Collective::alltoall, output, stream, {}, {}, input});
}

void Communicator::barrier() { Backstage::run(*this, {Collective::barrier}); }

Work Communicator::barrier_async() { return Backstage::start(*this, {Collective::barrier}); }

void Communicator::send(ConstBuffer values, int peer, Stream stream) {
  Backstage::run(*this, {Collective::send, {}, stream, {}, peer, values});
}

Work Communicator::send_async(ConstBuffer values, int peer, Stream stream) {
  return Backstage::start(*this, {Collective::send, {}, stream, {}, peer, values});
}

void Communicator::receive(Buffer values, int peer, Stream stream) {
  Backstage::run(*this, {Collective::receive, values, stream, {}, peer});
}

Work Communicator::receive_async(Buffer values, int peer, Stream stream) {
  return Backstage::start(*this, {Collective::receive, values, stream, {}, peer});
}

}  // namespace gradwire
