//! Tensors from other frameworks, through DLPack.

use std::{ffi::c_void, fmt, slice};

use dlpark::ffi::{DLDataType, DLDataTypeCode, DLDeviceType, DLManagedTensor, DLManagedTensorVersioned, DLTensor};
use dlpark::{Managed, ManagedTensorBase};

use crate::backend::Auto;
use crate::backend_trait::Backend;
use crate::error::{Error, Result};
use crate::host::ALIGN;
use crate::show::{ArrayLayout, SampleType, Showable, Style, draw};
use crate::types::access::{ReadOnly, Writable};
use crate::view::{ImageView, RawView, Source, View};

/// A tensor from PyTorch, CuPy, JAX or any other framework that has DLPack, to read on backend `B`.
///
/// ```no_run
/// use cugl::{Auto, Shared, Style, Tensor, WriteDiscard};
///
/// /// `capsule` is the pointer in a Python capsule named `dltensor`, which the caller renames `used_dltensor`.
/// unsafe fn draw(device: &Auto, capsule: *mut std::ffi::c_void, picture: &mut Shared<glium::Texture2d>) -> cugl::Result<()> {
///     let tensor = unsafe { Tensor::from_dlpack(device, capsule) }?;
///     let [width, height] = tensor.size();
///     picture.resize_discard((width as u32, height as u32))?;
///     tensor.show(&mut picture.map(WriteDiscard)?.view(), &Style::new().auto_range())
/// }
/// ```
///
/// Its shape is taken as `[height, width]`; as `[height, width, channels]` if the last is 4 or less; or else as
/// `[channels, height, width]`. Leading sides of 1 are dropped, and a vector is one row. Strides may be anything. Its
/// type is [`Showable`], or `bool`, which reads as `u8` and shows from 0 to 1. It must be on the backend's GPU, or for the CPU in host memory.
///
/// Dropping it does not wait. The framework gets the tensor back once the backend's work has run: when a later tensor is
/// made or dropped, at [`synchronize`](Backend::synchronize), or when the backend goes.
///
/// # Streams
///
/// Work on CUDA's default stream, which PyTorch and CuPy use unless told otherwise, is in order with the backend's as it
/// is. For another stream, call [`order_with`](Self::order_with). Passing the backend's
/// [`raw_handle`](super::Stream::raw_handle) to `__dlpack__(stream=..)` orders only the work before.
pub struct Tensor<B: Backend = Auto> {
    /// `None` only once it is being dropped.
    owner: Option<Box<dyn Send>>,
    memory: Memory,
    sample: SampleType,
    layout: ArrayLayout,
    /// The framework's stream.
    theirs: Option<*mut c_void>,
    backend: B,
}

/// From the lowest sample to the highest.
struct Memory {
    address: u64,
    bytes: usize,
}

impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the tensor")
    }
}

impl Source for Memory {
    fn handle(&self, _: usize) -> Option<u64> {
        Some(self.address)
    }
}

fn check_device(tensor: &DLTensor, backend: &impl Backend) -> Result<()> {
    let (kind, id) = (tensor.device.device_type, tensor.device.device_id);
    let place = match (kind, backend.cuda().map(|cuda| cuda.device().ordinal)) {
        (DLDeviceType::CUDA, Some(ordinal)) if usize::try_from(id) == Ok(ordinal) => return Ok(()),
        (DLDeviceType::CUDAMANAGED, Some(_)) | (DLDeviceType::CPU | DLDeviceType::CUDAHOST, None) => return Ok(()),
        (DLDeviceType::CUDA | DLDeviceType::CUDAMANAGED, _) => format!("on CUDA device {id}"),
        (DLDeviceType::CPU | DLDeviceType::CUDAHOST, _) => "in host memory".into(),
        (DLDeviceType(kind), _) => format!("on a device of DLPack's type {kind}"),
    };
    let ours = backend.cuda().map_or("the CPU".into(), |cuda| cuda.device().to_string());
    Err(Error::UnsupportedTensor {
        problem: format!("the tensor is {place}, and the backend on {ours}"),
        remedy: "move the tensor there first",
    })
}

fn sample_type(DLDataType { code, bits, lanes }: DLDataType) -> Result<SampleType> {
    Ok(match (code, bits, lanes) {
        (DLDataTypeCode::BOOL, 8, 1) => SampleType::Bool,
        (DLDataTypeCode::UINT, 8, 1) => SampleType::U8,
        (DLDataTypeCode::UINT, 16, 1) => SampleType::U16,
        (DLDataTypeCode::UINT, 32, 1) => SampleType::U32,
        (DLDataTypeCode::UINT, 64, 1) => SampleType::U64,
        (DLDataTypeCode::INT, 8, 1) => SampleType::I8,
        (DLDataTypeCode::INT, 64, 1) => SampleType::I64,
        (DLDataTypeCode::INT, 16, 1) => SampleType::I16,
        (DLDataTypeCode::INT, 32, 1) => SampleType::I32,
        (DLDataTypeCode::BFLOAT, 16, 1) => SampleType::Bf16,
        (DLDataTypeCode::FLOAT, 16, 1) => SampleType::F16,
        (DLDataTypeCode::FLOAT, 32, 1) => SampleType::F32,
        (DLDataTypeCode::FLOAT, 64, 1) => SampleType::F64,
        _ => {
            let kind = ["int", "uint", "float", "handle", "bfloat", "complex"]
                .get(usize::from(code.0))
                .unwrap_or(&"of another kind, of ");
            let problem = format!("the tensor's elements are {kind}{bits}, in {lanes} lane(s)");
            return Err(Error::UnsupportedTensor {
                problem,
                remedy: "convert it to bool, an integer of 8 to 64 bits, or a float of 16 bits or more",
            });
        }
    })
}

/// The layout, whose lowest sample has index 0, and the index of the tensor's first sample.
fn layout_of(shape: &[i64], strides: Option<&[i64]>, sample: SampleType) -> Result<(ArrayLayout, usize)> {
    let refused = || {
        let remedy = "give it the shape [height, width], with up to 4 channels before or after";
        Error::UnsupportedTensor { problem: format!("a tensor of shape {shape:?} is no picture"), remedy }
    };
    let overflow = || Error::overflow(format_args!("a tensor of shape {shape:?} and strides {strides:?}"));
    // CuPy divides a negative step in bytes as if it were unsigned. Only the step in bytes has a meaning, so go by that.
    let signed = |stride: i64| (stride.wrapping_mul(sample.bytes() as i64) / sample.bytes() as i64) as isize;
    let (mut axes, mut packed) = (Vec::new(), 1isize);
    for (axis, &side) in shape.iter().enumerate().rev() {
        axes.insert(
            0,
            (usize::try_from(side).map_err(|_| refused())?, strides.map_or(packed, |strides| signed(strides[axis]))),
        );
        packed = packed.saturating_mul(side as isize);
    }
    let ones = axes.iter().take(axes.len().saturating_sub(2)).take_while(|&&(side, _)| side == 1).count();
    let axes = match axes[ones..] {
        [] => [(1, 0); 3],
        [x] => [x, (1, 0), (1, 0)],
        [y, x] => [x, y, (1, 0)],
        [y, x, channels @ (1..=4, _)] | [channels @ (1..=4, _), y, x] => [x, y, channels],
        _ => return Err(refused()),
    };
    let before = |origin: usize, &(side, stride): &(usize, isize)| {
        origin.checked_add(side.saturating_sub(1).checked_mul(stride.min(0).unsigned_abs())?)
    };
    let origin = axes.iter().try_fold(0, before).ok_or_else(overflow)?;
    Ok((ArrayLayout::signed(axes.map(|axis| axis.0), axes.map(|axis| axis.1), origin), origin))
}

impl<B: Backend> Tensor<B> {
    /// Takes over a `DLManagedTensor`. After an error its deleter has been called.
    ///
    /// # Safety
    /// `managed` is null, or a valid one that the caller owns and whose deleter may be called on any thread. While the
    /// tensor lives, and until the backend's work on it has run, nothing writes its memory but in order with that work.
    /// On the CPU, nothing writes it while a slice of its view is borrowed.
    pub unsafe fn from_dlpack(backend: &B, managed: *mut c_void) -> Result<Self> {
        // SAFETY: the caller vouches for it.
        unsafe { Self::new::<DLManagedTensor>(backend, managed.cast()) }
    }

    /// The same for a `DLManagedTensorVersioned`, of DLPack 1.
    ///
    /// # Safety
    /// As for [`from_dlpack`](Self::from_dlpack).
    pub unsafe fn from_dlpack_versioned(backend: &B, managed: *mut c_void) -> Result<Self> {
        // SAFETY: the caller vouches for it.
        unsafe { Self::new::<DLManagedTensorVersioned>(backend, managed.cast()) }
    }

    /// # Safety
    /// As for [`from_dlpack`](Self::from_dlpack).
    unsafe fn new<M: ManagedTensorBase + 'static>(backend: &B, managed: *mut M) -> Result<Self> {
        let malformed = |error: &dyn fmt::Display| Error::UnsupportedTensor {
            problem: format!("the tensor is unusable ({error})"),
            remedy: "export it again",
        };
        // SAFETY: the caller vouches for it, and its arrays have `ndim` elements once it has been validated.
        let (owner, tensor, shape, strides) = unsafe {
            let owner = Managed::from_raw(managed).map_err(|error| malformed(&error))?;
            owner.validate().map_err(|error| malformed(&error))?;
            let tensor = *owner.tensor();
            let array =
                |start: *mut i64| (!start.is_null()).then(|| slice::from_raw_parts(start, tensor.ndim as usize));
            (owner, tensor, array(tensor.shape).unwrap_or_default(), array(tensor.strides))
        };
        check_device(&tensor, backend)?;
        let sample = sample_type(tensor.dtype)?;
        let (layout, origin) = layout_of(shape, strides, sample)?;
        let first = (tensor.data.expose_provenance() as u64).checked_add(tensor.byte_offset);
        let memory = match layout.required_len()?.checked_mul(sample.bytes()) {
            Some(0) => Some(Memory { address: ALIGN as u64, bytes: 0 }),
            bytes => bytes.zip(first).and_then(|(bytes, first)| {
                let address = first.checked_sub((origin * sample.bytes()) as u64)?;
                let is_sound = !tensor.data.is_null() && address.is_multiple_of(sample.bytes() as u64);
                address.checked_add(bytes as u64).filter(|_| is_sound).map(|_| Memory { address, bytes })
            }),
        };
        let memory = memory
            .ok_or_else(|| malformed(&format_args!("no `{}` array can be at {:?}", sample.name(), tensor.data)))?;
        backend.state().retired.release_finished(backend.state().queue());
        Ok(Self { owner: Some(Box::new(owner)), memory, sample, layout, theirs: None, backend: backend.clone() })
    }

    /// Makes the backend's work wait for what `stream` has queued so far. Dropping the tensor then makes `stream` wait for
    /// the backend's work, so that the framework can overwrite the tensor straight away. Neither blocks the thread, and on
    /// the CPU this does nothing.
    ///
    /// # Safety
    /// `stream` is a `cudaStream_t`, or one of the default streams, that outlives the tensor.
    pub unsafe fn order_with(&mut self, stream: *mut c_void) -> Result<()> {
        let Some(ours) = self.backend.state().queue().stream() else { return Ok(()) };
        // SAFETY: the caller vouches for the stream.
        unsafe { ours.wait_for_raw_stream(stream) }?;
        self.theirs = Some(stream);
        Ok(())
    }

    /// The picture's width and height.
    pub fn size(&self) -> [usize; 2] {
        [self.layout.extent[0], self.layout.extent[1]]
    }

    /// Where the samples are in [`view`](Self::view).
    pub fn layout(&self) -> ArrayLayout {
        self.layout
    }

    pub(crate) fn samples(&self) -> (View<'_, u8, ReadOnly, B>, SampleType) {
        // SAFETY: the owner keeps the memory until the work has run, and whoever made the tensor vouches for the rest.
        let raw = unsafe { RawView::new(self.backend.state().queue(), &self.memory, ReadOnly) };
        (View::at(raw, self.memory.address, self.memory.bytes), self.sample)
    }

    /// The memory from the tensor's lowest element to its highest. Fails unless they are `T`s.
    pub fn view<T: Showable>(&self) -> Result<View<'_, T, ReadOnly, B>> {
        if T::TYPE != self.sample.stored() {
            let problem = format!("the tensor's elements are `{}`, not `{}`", self.sample.name(), T::TYPE.name());
            return Err(Error::TypeMismatch { problem, remedy: "ask for that type" });
        }
        self.samples().0.reinterpret()
    }

    /// [`View::show`] for whatever type the tensor has.
    pub fn show(&self, target: &mut ImageView<'_, impl Writable, B>, style: &Style) -> Result<()> {
        draw(&[self.samples().0.erased()], self.sample, self.layout, target.erased(), style, None)
    }
}

impl<B: Backend> Drop for Tensor<B> {
    fn drop(&mut self) {
        let (state, queue) = (self.backend.state(), self.backend.state().queue());
        let _context = queue.keep_context();
        // SAFETY: the caller of `order_with` vouches for the stream.
        let ordered =
            queue.stream().zip(self.theirs).map(|(ours, theirs)| unsafe { ours.make_raw_stream_wait(theirs) });
        if let Some(Err(error)) = ordered {
            error.log("making a tensor's stream wait");
        }
        self.owner.take().into_iter().for_each(|owner| state.retired.keep(queue, owner));
    }
}

impl<B: Backend> fmt::Debug for Tensor<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({:?} of {})", self.layout.extent, self.sample.name())
    }
}
