//! Checks the launching of users' kernels. No test here makes a kernel fault on a GPU.

#![allow(clippy::undocumented_unsafe_blocks)]

mod arguments;
mod bindings;
mod constants;
mod cooperative;
mod declarations;
mod files;
mod images;
mod lent;
mod linking;
mod live;
mod nested;
mod reach;
mod recordings;
mod safe;
mod structs;
mod tables;
mod vectors;

use cugl::{Backend, half::f16};

#[derive(Clone, Copy, Debug, PartialEq, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Body {
    position: [f32; 3],
    id: u32,
}
cugl::fields!(Body, position, id);

cugl::kernels! {
    /// The kernels of `dev-kernels/kernels/typed.cu`.
    pub struct Typed {
        safe fn echo(seen: *mut f64, len: usize, count: i32, factor: f32);
        safe fn mixed(bodies: &mut [Body], flag: bool, small: i8, body: Body, mode: u32, shift: [f32; 4], half: f16,);
        /// The argument types choose among the template's instantiations.
        safe fn axpy(a: f32, x: &[f32], y: &mut [f32]);
        safe fn axpy_u32(a: u32, x: &[u32], y: &mut [u32]) = "linear::axpy";
        safe fn advance_by_2(values: &mut [u32]) = "advance<2>";
        safe fn add_to_slice(values: &mut [u32], amount: u32);
        safe fn swap_ends(vectors: *mut [f32; 4], len: usize);
        safe fn weigh(values: &mut [f32]);
        static weights: [f32];
        static launches: u32 = "stats::launches";
        safe fn set_launches(value: u32);
        safe fn count_slowly(cycles: i64, seen: &mut [u32]);
        safe fn transform(matrix: [[f32; 4]; 4]);
        safe fn geometry(seen: &mut [u32], words: u32);
        safe fn spin(cycles: i64, then: &mut [u32], value: u32);
        safe fn number(image: &mut Surface<[u8; 4]>);
        safe fn number_layers(image: &mut Surface<[u8; 4], Layered>) = "number";
        safe fn number_slices(image: &mut Surface<[u8; 4], Volume>) = "number";
        safe fn widen(from: &Surface<[f16; 2]>, to: &mut Surface<[f32; 2]>);
        safe fn look_up(image: &Texture<[f32; 4]>, at: [f32; 4], seen: &mut [[f32; 4]]);
        safe fn look_up_raw(image: &Texture<[u8; 4]>, at: [f32; 4], seen: &mut [[u8; 4]]) = "look_up";
        safe fn look_up_layer(image: &Texture<[u8; 4], Layered>, at: [f32; 4], seen: &mut [[u8; 4]]) = "look_up";
        safe fn look_up_slice(image: &Texture<[u8; 4], Volume>, at: [f32; 4], seen: &mut [[u8; 4]]) = "look_up";
        safe fn visit(visits: &mut [u32]);
        safe fn copy_texel(from: &Texture<[u8; 4]>, to: &mut Surface<[u8; 4]>);
    }

    struct Checked {
        safe fn move_word(words: &mut [u32], from: i64, to: i64);
        safe fn set_texel(image: &mut Surface<f32>, x: i32, y: i32);
    }
}

/// About a millisecond of a GPU's clock.
const MILLISECOND: i64 = 2_000_000;

pub fn typed(device: &impl Backend) -> Typed {
    Typed::load(device, dev_kernels::TYPED).unwrap()
}
