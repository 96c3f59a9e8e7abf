use cugl::ring::Producer;
use cugl::{Cpu, Ring};
use glium::buffer::Buffer;

fn view_outlives_publish(mut producer: Producer<[f32], (), Cpu>) {
    let mut slot = producer.begin().unwrap();
    let mut view = slot.view();
    slot.publish(()).unwrap();
    view.fill(0.0).unwrap();
}

fn previous_frame_outlives_publish(mut producer: Producer<[f32], (), Cpu>) {
    let mut slot = producer.begin().unwrap();
    let (previous, _) = slot.views();
    slot.publish(()).unwrap();
    previous.unwrap().to_vec().unwrap();
}

fn two_slots_at_once(mut producer: Producer<[f32], (), Cpu>) {
    let first = producer.begin().unwrap();
    let _second = producer.begin().unwrap();
    first.publish(()).unwrap();
}

fn frame_held_across_take(mut ring: Ring<Buffer<[f32]>, (), Cpu>) {
    let (frame, _) = ring.take().unwrap().next().unwrap();
    let _ = ring.take();
    frame.read().unwrap();
}

fn current_frame_held_across_take(mut ring: Ring<Buffer<[f32]>, (), Cpu>) {
    let (frame, _) = ring.current().unwrap();
    let _ = ring.take();
    frame.read().unwrap();
}

fn main() {}
