//! Checks the launching of users' kernels. No test here makes a kernel fault on a GPU.

#![allow(clippy::undocumented_unsafe_blocks)]

mod arguments;
mod bindings;
mod declarations;
mod files;
mod images;
mod live;
mod nested;
mod reach;
mod recordings;
mod structs;
mod tables;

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
        fn echo(seen: *mut f64, len: usize, count: i32, factor: f32);
        fn mixed(bodies: &mut [Body], flag: bool, small: i8, body: Body, mode: u32, shift: [f32; 4], half: f16,);
        /// The argument types choose among the template's instantiations.
        fn axpy(a: f32, x: &[f32], y: &mut [f32]);
        fn axpy_u32(a: u32, x: &[u32], y: &mut [u32]) = "linear::axpy";
        fn advance_by_2(values: &mut [u32]) = "advance<2>";
        fn add_to_slice(values: &mut [u32], amount: u32);
        fn swap_ends(vectors: *mut [f32; 4], len: usize);
        fn weigh(values: &mut [f32]);
        static weights: [f32];
        static launches: u32 = "stats::launches";
        fn set_launches(value: u32);
        fn count_slowly(cycles: i64, seen: &mut [u32]);
        fn transform(matrix: [[f32; 4]; 4]);
        fn geometry(seen: &mut [u32], words: u32);
        fn spin(cycles: i64, then: &mut [u32], value: u32);
        fn number(image: &mut Surface<[u8; 4]>);
        fn number_layers(image: &mut Surface<[u8; 4], Layered>) = "number";
        fn number_slices(image: &mut Surface<[u8; 4], Volume>) = "number";
        fn widen(from: &Surface<[f16; 2]>, to: &mut Surface<[f32; 2]>);
        fn look_up(image: &Texture<[f32; 4]>, at: [f32; 4], seen: &mut [[f32; 4]]);
        fn look_up_raw(image: &Texture<[u8; 4]>, at: [f32; 4], seen: &mut [[u8; 4]]) = "look_up";
        fn look_up_layer(image: &Texture<[u8; 4], Layered>, at: [f32; 4], seen: &mut [[u8; 4]]) = "look_up";
        fn look_up_slice(image: &Texture<[u8; 4], Volume>, at: [f32; 4], seen: &mut [[u8; 4]]) = "look_up";
        fn visit(visits: &mut [u32]);
        fn copy_texel(from: &Texture<[u8; 4]>, to: &mut Surface<[u8; 4]>);
    }

    struct Checked {
        fn move_word(words: &mut [u32], from: i64, to: i64);
        fn set_texel(image: &mut Surface<f32>, x: i32, y: i32);
    }
}

/// About a millisecond of a GPU's clock.
const MILLISECOND: i64 = 2_000_000;

pub fn typed(device: &impl Backend) -> Typed {
    Typed::load(device, dev_kernels::TYPED).unwrap()
}
