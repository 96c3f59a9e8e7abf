//! Checks the pictures that the renderer draws, on the CPU.

use anyhow::Result;
use common::{Gl, Scene};
use cugl::algorithms::{Sort, exclusive_sum};
use cugl::{Auto, Cpu, DeviceArray, Headless, ReadOnly, ReadWrite, View};
use glam::Vec3;
use glium::backend::Facade;
use glium::{Surface, Texture2d, framebuffer::SimpleFrameBuffer};

use crate::plain::{self, Plain, Primitives};
use crate::splats::model::Model;
use crate::splats::renderer::{Renderer, Splat};
use crate::splats::{Splats, garden};

struct Algorithms;

impl Primitives for Algorithms {
    fn exclusive_sum(&mut self, mut values: View<u32, ReadWrite>) -> Result<()> {
        Ok(exclusive_sum(&mut values)?)
    }

    fn sort(
        &mut self,
        keys: &mut [DeviceArray<u64>; 2],
        values: &mut [DeviceArray<u32>; 2],
        len: usize,
        bits: u32,
    ) -> Result<usize> {
        Sort::new().bits(bits).sort_by_key(&mut keys[0].view().slice(..len)?, &mut values[0].view().slice(..len)?)?;
        Ok(0)
    }
}

/// Returns a viewer that has drawn one frame.
fn drawn(gl: &Gl, device: &Auto, model: &Model, (width, height): (u32, u32)) -> Result<Splats> {
    let mut splats = Splats::showing(gl, device, model)?;
    splats.draw(&mut Texture2d::empty(gl, width, height)?.as_surface())?;
    Ok(splats)
}

fn on_cpu() -> Result<(Gl, Auto)> {
    let gl = Headless::new()?.get_context().clone();
    let device = Cpu::new(&gl)?.into();
    Ok((gl, device))
}

fn texels(splats: &mut Splats) -> Result<Vec<[u8; 4]>> {
    Ok(splats.picture.map(ReadOnly)?.view().to_vec()?)
}

#[test]
fn culling_changes_no_pixel() -> Result<()> {
    let (gl, device) = &on_cpu()?;
    let mut model = garden::generate(1500);
    // Trained scenes have needles, splats that cover the picture, and a few that are not numbers.
    for (index, splat) in model.splats.iter_mut().enumerate() {
        match index % 150 {
            0..10 => splat.scale = [1.0, 1e-4, 1e-4],
            10 => (splat.scale, splat.opacity) = ([30.0; 3], 0.02),
            11 => splat.position[1] = f32::NAN,
            12 => splat.scale[0] = f32::INFINITY,
            13 => splat.opacity = f32::NAN,
            _ => {}
        }
    }
    let mut splats = drawn(gl, device, &model, (150, 83))?;
    let culled = texels(&mut splats)?;
    let mut plain = Plain::new(device, plain::Kernels::load(device)?, model.splats.len())?;
    splats.with_images(|renderer, camera, mesh_depth, picture| {
        let inputs = (renderer.splats.view().reinterpret()?, &renderer.harmonics);
        plain.render(&mut Algorithms, inputs, bytemuck::cast(camera), mesh_depth, picture)
    })?;
    let differences = std::iter::zip(culled.concat(), texels(&mut splats)?.concat()).map(|(a, b)| a.abs_diff(b));
    assert!(differences.max() <= Some(1));
    assert!(culled.iter().any(|texel| texel[3] < 10) && culled.iter().any(|texel| texel[3] > 200));
    Ok(())
}

/// Returns an opaque ball at the origin, with these coefficients for red.
fn ball(red: [f32; 16]) -> Model {
    let splat = Splat { opacity: 1.0, rotation: [0.0, 0.0, 0.0, 1.0], scale: [0.2; 3], ..Default::default() };
    Model { splats: vec![splat], harmonics: red.map(|red| vec![[red, 0.0, 0.0]]).into() }
}

#[test]
fn colours_follow_the_harmonics_of_training_tools() -> Result<()> {
    let (gl, device) = &on_cpu()?;
    let mut splats = drawn(gl, device, &ball([0.0; 16]), (33, 33))?;
    splats.orbit.turn(0.6, -0.5);
    let Vec3 { x, y, z } = splats.orbit.camera((33, 33)).0.forward.into();
    let (xx, yy, zz) = (x * x, y * y, z * z);
    let degree_2 = [1.0925 * x * y, -1.0925 * y * z, 0.3154 * (3.0 * zz - 1.0), -1.0925 * x * z, 0.5463 * (xx - yy)];
    let degree_3 = [
        -0.59 * y * (3.0 * xx - yy),
        2.8906 * x * y * z,
        -0.457 * y * (5.0 * zz - 1.0),
        0.3732 * z * (5.0 * zz - 3.0),
        -0.457 * x * (5.0 * zz - 1.0),
        1.4453 * z * (xx - yy),
        -0.59 * x * (xx - 3.0 * yy),
    ];
    let harmonics = [&[0.2821, -0.4886 * y, 0.4886 * z, -0.4886 * x][..], &degree_2, &degree_3].concat();
    for (index, value) in harmonics.into_iter().enumerate() {
        let mut coefficients = [[0.0; 3]; 16];
        coefficients[index][0] = 0.6;
        splats.renderer.harmonics.view().copy_from_slice(&coefficients)?;
        splats.with_images(Renderer::render)?;
        let red = texels(&mut splats)?[33 * 16 + 16][0];
        let expected = 255.0 * 0.99 * (0.5 + 0.6 * value);
        assert!((f32::from(red) - expected).abs() < 1.0, "harmonic {index}: {red} against {expected}");
    }
    Ok(())
}

#[test]
fn the_mesh_hides_the_splats_behind_it() -> Result<()> {
    let (gl, device) = &on_cpu()?;
    let mut splats = drawn(gl, device, &ball([0.0; 16]), (33, 33))?;
    let (camera, to_clip) = splats.orbit.camera((33, 33));
    for (behind, transmittance) in [(0.01, 3), (-0.01, 255)] {
        let wall = to_clip.project_point3(behind * Vec3::from(camera.forward));
        SimpleFrameBuffer::depth_only(gl, splats.mesh_depth.gl())?.clear_depth(0.5 + 0.5 * wall.z);
        splats.with_images(Renderer::render)?;
        assert_eq!(texels(&mut splats)?[33 * 16 + 16][3], transmittance);
    }
    Ok(())
}
