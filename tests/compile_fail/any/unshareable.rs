use cugl::{Backend, Cpu};
use glium::VertexBuffer;
use glium::texture::{CompressedTexture2d, DepthTexture2d, Texture2dMultisample};

fn textures(cpu: Cpu, depth: DepthTexture2d, compressed: CompressedTexture2d, multisampled: Texture2dMultisample) {
    let _ = cpu.share(depth);
    let _ = cpu.share(compressed);
    let _ = cpu.share(multisampled);
}

fn vertices_that_are_not_pod<V: glium::Vertex>(cpu: Cpu, vertices: VertexBuffer<V>) {
    let _ = cpu.share(vertices);
}

fn main() {}
