//! glium's buffers.

use std::rc::Rc;

use bytemuck::Pod;
use glium::buffer::{Buffer, Content};
use glium::index::{
    DrawCommandIndices, DrawCommandNoIndices, DrawCommandsIndicesBuffer, DrawCommandsNoIndicesBuffer, Index,
};
use glium::{GlObject, IndexBuffer, VertexBuffer, pixel_buffer::PixelBuffer, uniforms::UniformBuffer};

use crate::api::{Adapter, Reallocate, Resizable, Shareable, allocate_buffer};
use crate::error::{Error, Result};
use crate::gl::{Context, Namespace};
use crate::memory::assert_element;
use crate::object::{Object, Storage};

fn describe<C: Content + ?Sized>(buffer: &Buffer<C>, gl: &Context) -> Result<Object> {
    let name = buffer.get_id();
    if !Rc::ptr_eq(buffer.get_context(), gl.glium()?) {
        return Err(Error::ForeignObject { name });
    }
    // In OpenGL an empty glium buffer has one byte.
    gl.enter()?.describe(Namespace::Buffer, name)?;
    Ok(Object { name, storage: Storage::Buffer { bytes: buffer.get_size() } })
}

/// `$buffer` derefs to a glium `Buffer` whose elements are laid out as `$element`.
macro_rules! shareable {
    ([$($generics:tt)*] $buffer:ty => $element:ty) => {
        impl<$($generics)*> Adapter for $buffer {
            fn describe(&self, gl: &Context) -> Result<Object> {
                assert_element::<$element>();
                describe(self, gl)
            }
        }

        impl<$($generics)*> Shareable for $buffer {
            type Content = [$element];
        }
    };
}

/// Likewise, and that `Buffer` is of `[$stored]`. `$blank` makes a new wrapper, where the old one remembers a size.
macro_rules! resizable {
    ([$($generics:tt)*] $buffer:ty, $stored:ty => $element:ty $(, $blank:path)?) => {
        shareable!([$($generics)*] $buffer => $element);

        impl<$($generics)*> Reallocate for $buffer {
            type Spare = Buffer<[$stored]>;

            fn allocate(gl: &Context, _: &Storage, [len, ..]: [usize; 3], _: u32) -> Result<(Self::Spare, Object)> {
                const { assert!(size_of::<$stored>() == size_of::<$element>()) };
                let spare = allocate_buffer(gl, len)?;
                describe(&spare, gl).map(|object| (spare, object))
            }

            fn install(&mut self, spare: Self::Spare) {
                $(*self = $blank(spare.get_context(), 0);)?
                let inner: &mut Self::Spare = self;
                *inner = spare;
            }
        }

        impl<$($generics)*> Resizable for $buffer {
            type Size = usize;
        }
    };
}

shareable!([T: Pod] Buffer<T> => T);
shareable!([T: Pod] UniformBuffer<T> => T);
resizable!([T: Pod] Buffer<[T]>, T => T);
resizable!([T: Pod] UniformBuffer<[T]>, T => T);
resizable!([T: Pod] VertexBuffer<T>, T => T);
resizable!([T: Pod + Index] IndexBuffer<T>, T => T);
resizable!([] DrawCommandsNoIndicesBuffer, DrawCommandNoIndices => [u32; 4]);
resizable!([] DrawCommandsIndicesBuffer, DrawCommandIndices => [u32; 5]);

macro_rules! pixel_buffers {
    ($($channel:ty),+) => {$(
        pixel_buffers!(@ $channel => $channel);
        pixel_buffers!(@ ($channel, $channel) => [$channel; 2]);
        pixel_buffers!(@ ($channel, $channel, $channel) => [$channel; 3]);
        pixel_buffers!(@ ($channel, $channel, $channel, $channel) => [$channel; 4]);
    )+};
    (@ $pixel:ty => $element:ty) => {
        resizable!([] PixelBuffer<$pixel>, $pixel => $element, PixelBuffer::new_empty);
    };
}

pixel_buffers!(u8, i8, u16, i16, u32, i32, f32);
