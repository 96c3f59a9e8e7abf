use cugl::{Backend, Cpu, ReadOnly, ReadWrite, Shared};
use glium::index::{NoIndices, PrimitiveType};
use glium::{Frame, Program, Surface, Texture2d, VertexBuffer, uniforms::EmptyUniforms};

fn draw(frame: &mut Frame, program: &Program, mut points: Shared<VertexBuffer<f32>, Cpu>) {
    let mapped = points.map(ReadWrite).unwrap();
    frame.draw(points.gl(), NoIndices(PrimitiveType::Points), program, &EmptyUniforms, &Default::default()).unwrap();
    mapped.unmap().unwrap();
}

fn sample_before_the_guard_is_dropped(mut texture: Shared<Texture2d, Cpu>) {
    let _mapped = texture.map(ReadOnly).unwrap();
    texture.gl().sampled();
}

fn keep_the_gl_object_across_a_map(mut texture: Shared<Texture2d, Cpu>) {
    let sampler = texture.gl().sampled();
    let _mapped = texture.map(ReadWrite).unwrap();
    sampler.anisotropy(1);
}

fn sample_a_member_of_a_batch(cpu: Cpu, mut first: Shared<Texture2d, Cpu>, mut second: Shared<Texture2d, Cpu>) {
    let _mapped = cpu.map((first.with(ReadOnly), second.with(ReadWrite))).unwrap();
    second.gl().sampled();
}

fn main() {}
