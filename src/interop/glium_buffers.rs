//! Makes glium's buffer types shareable and resizable.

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
    // This only checks that the buffer can be shared. The size comes from glium, whose empty buffers have one byte in
    // OpenGL.
    gl.enter()?.describe(Namespace::Buffer, name)?;
    Ok(Object::new(name, Storage::Buffer { bytes: buffer.get_size() }))
}

/// Infers a buffer's mode from its storage flags, which differ for each mode. glium has no getter for the mode.
fn mode_of(name: u32, gl: &Context) -> Result<BufferMode> {
    Ok(match gl.enter()?.buffer_usage(name) {
        [false, _] => BufferMode::Immutable,
        [true, false] => BufferMode::Default,
        [true, true] => BufferMode::Dynamic,
    })
}

/// Implements [`Shareable`] for `$buffer`, which derefs to a glium `Buffer` whose elements are laid out as `$element`.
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

/// Implements [`Shareable`] and [`Resizable`] for `$buffer`, which derefs to a `Buffer<[$stored]>`.
///
/// `$blank` constructs an empty `$buffer`. It is needed for a wrapper that remembers a size, which a resize must reset.
macro_rules! resizable {
    ([$($generics:tt)*] $buffer:ty, $stored:ty => $element:ty $(, $blank:path)?) => {
        shareable!([$($generics)*] $buffer => $element);

        impl<$($generics)*> Reallocate for $buffer {
            type Spare = Buffer<[$stored]>;

            fn allocate(&self, gl: &Context, [len, ..]: [usize; 3], _: Mipmaps) -> Result<(Self::Spare, Object)> {
                const { assert!(size_of::<$stored>() == size_of::<$element>()) };
                let spare = allocate_buffer(gl, len, mode_of(self.get_id(), gl)?)?;
                let object = describe(&spare, gl)?;
                Ok((spare, object))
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
    /// Begins a session in which `program` writes its transform feedback to this buffer.
    ///
    /// Use this in place of glium's `TransformFeedbackSession::new`, which needs a `&mut` to the buffer.
    /// [`gl`](Self::gl) returns only a shared reference.
    ///
    /// # Errors
    /// [`Error::TypeMismatch`] if glium rejects the session, as when the program's varyings do not match the vertex
    /// type.
    pub fn transform_feedback<'a>(&'a mut self, program: &'a Program) -> Result<TransformFeedbackSession<'a>> {
        self.resource.unmap_if_forgotten()?;
        let resource = &self.resource;
        let glium = self.state.gl()?.glium()?;
        // The session only reads the buffer's name through this `&mut`, so it cannot replace the registered buffer.
        TransformFeedbackSession::new(glium, program, &mut self.object).map_err(|error| {
            let problem = format!("{resource} cannot take transform feedback ({error})");
            Error::TypeMismatch { problem, remedy: "give the program interleaved varyings that match the vertex type" }
        })
    }
}
