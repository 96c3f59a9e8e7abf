#[path = "../src/scene.rs"]
mod scene;

use cugl::{Auto, Backend, Format, Headless, ReadOnly};
use image::{RgbaImage, imageops};

use scene::Scene;

const SIDE: u32 = 800;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let context = Headless::new()?;
    let device = Auto::new(&context)?;
    let mut texture = device.texture::<glium::Texture2d>(Format::Rgba8, (SIDE, SIDE))?;

    let mut scene = Scene::new(&context)?;
    scene.update(0.0)?;
    scene.draw(&mut texture.gl().as_surface())?;

    let texels = texture.map(ReadOnly)?.view().to_vec::<[u8; 4]>()?;
    let picture = RgbaImage::from_raw(SIDE, SIDE, texels.into_flattened()).ok_or("too few texels")?;
    // OpenGL's first row is the bottom one, and a PNG's is the top one.
    imageops::flip_vertical(&picture).save("sunflower.png")?;
    Ok(())
}
