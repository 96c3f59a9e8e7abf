//! glium's buffers.

use std::rc::Rc;

use bytemuck::Pod;
use glium::buffer::{Buffer, BufferMode, Content};
use glium::index::{
    DrawCommandIndices, DrawCommandNoIndices, DrawCommandsIndicesBuffer, DrawCommandsNoIndicesBuffer, Index,
};
use glium::vertex::{TransformFeedbackSession, Vertex};
use glium::{GlObject, IndexBuffer, Program, VertexBuffer, pixel_buffer::PixelBuffer, uniforms::UniformBuffer};

use crate::error::{Error, Result};
use crate::gl::{Context, Namespace};
use crate::host::assert_element;
use crate::resource::{Adapter, Mipmaps, Reallocate, Resizable, Shareable, Shared, allocate_buffer};
use crate::types::object::{Object, Storage};

fn describe<C: Content + ?Sized>(buffer: &Buffer<C>, gl: &Context) -> Result<Object> {
    let name = buffer.get_id();
    if !Rc::ptr_eq(buffer.get_context(), gl.glium()?) {
        return Err(Error::ForeignObject { name });
    }
    // In OpenGL an empty glium buffer has one byte.
    gl.enter()?.describe(Namespace::Buffer, name)?;
    Ok(Object::new(name, Storage::Buffer { bytes: buffer.get_size() }))
}

/// glium does not tell a buffer's mode, but each mode has storage flags of its own.
fn mode_of(name: u32, gl: &Context) -> Result<BufferMode> {
    Ok(match gl.enter()?.buffer_usage(name) {
        [false, _] => BufferMode::Immutable,
        [true, false] => BufferMode::Default,
        [true, true] => BufferMode::Dynamic,
    })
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

            fn allocate(&self, gl: &Context, [len, ..]: [usize; 3], _: Mipmaps) -> Result<(Self::Spare, Object)> {
                const { assert!(size_of::<$stored>() == size_of::<$element>()) };
                let spare = allocate_buffer(gl, len, mode_of(self.get_id(), gl)?)?;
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

impl<V: Pod + Vertex + Send, B> Shared<VertexBuffer<V>, B> {
    /// A session in which `program` writes its transform feedback to the buffer. glium's own constructor needs `&mut`,
    /// which [`gl`](Self::gl) cannot lend.
    pub fn transform_feedback<'a>(&'a mut self, program: &'a Program) -> Result<TransformFeedbackSession<'a>> {
        self.resource.unmap_if_forgotten()?;
        let (resource, glium) = (&self.resource, self.state.gl()?.glium()?);
        // The session only reads the name through this borrow, so it cannot put another buffer in its place.
        TransformFeedbackSession::new(glium, program, &mut self.object).map_err(|error| {
            let problem = format!("{resource} cannot take transform feedback ({error})");
            Error::TypeMismatch { problem, remedy: "give the program interleaved varyings that match the vertex type" }
        })
    }
}
