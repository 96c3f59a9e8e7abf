use cugl::{Cpu, ReadWrite, Shared, double_exponent};
use glium::Texture2d;

fn as_a_buffer(mut texture: Shared<Texture2d, Cpu>) {
    let mut mapped = texture.map(ReadWrite).unwrap();
    let _ = double_exponent(mapped.view());
    let _ = mapped.view().reinterpret::<f32>();
}

fn main() {}
