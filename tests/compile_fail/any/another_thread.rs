use cugl::ring::Producer;
use cugl::{Cpu, ImageView, ReadOnly, ReadWrite, Ring, Shared, View};
use glium::buffer::Buffer;

// Stands for `thread::spawn`, whose diagnostic lists private fields and depends on whether std's source is installed.
#[diagnostic::on_unimplemented(message = "`{Self}` is not `Send`")]
trait Sendable {}

#[diagnostic::do_not_recommend]
impl<T: Send> Sendable for T {}

fn send(_: impl Sendable) {}

fn backend(cpu: Cpu) {
    send(cpu);
}

fn resource(buffer: Shared<Buffer<[f32]>, Cpu>) {
    send(buffer);
}

fn mapping(mut buffer: Shared<Buffer<[f32]>, Cpu>) {
    send(buffer.map(ReadWrite).unwrap());
}

fn view(view: View<'_, f32, ReadWrite, Cpu>) {
    send(view);
}

fn borrowed_image_view(image: &ImageView<'_, ReadOnly, Cpu>) {
    send(image);
}

fn ring(ring: Ring<Buffer<[f32]>, (), Cpu>, only_this_end_may_go: Producer<[f32], (), Cpu>) {
    send(only_this_end_may_go);
    send(ring);
}

fn main() {}
