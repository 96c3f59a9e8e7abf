use cugl::ring::Producer;
use cugl::{Cuda, ReadWrite, Ring, Shared, View};
use glium::buffer::Buffer;

// Stands for `thread::spawn`, whose diagnostic lists private fields and depends on whether std's source is installed.
#[diagnostic::on_unimplemented(message = "`{Self}` is not `Send`")]
trait Sendable {}

#[diagnostic::do_not_recommend]
impl<T: Send> Sendable for T {}

fn send(_: impl Sendable) {}

fn backend(cuda: Cuda) {
    send(cuda);
}

fn resource(buffer: Shared<Buffer<[f32]>, Cuda>) {
    send(buffer);
}

fn view(view: View<'_, f32, ReadWrite, Cuda>) {
    send(view);
}

fn mapping(mut buffer: Shared<Buffer<[f32]>, Cuda>) {
    send(buffer.map(ReadWrite).unwrap());
}

fn ring(ring: Ring<Buffer<[f32]>, (), Cuda>, only_this_end_may_go: Producer<[f32], (), Cuda>) {
    send(only_this_end_may_go);
    send(ring);
}

fn main() {}
