//! [`Tensor`], which reads another framework's tensor in place through DLPack.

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

/// A read-only tensor from PyTorch, CuPy, JAX or any other framework that supports DLPack.
///
/// DLPack is the C interface through which those frameworks exchange tensors without copying them. In Python,
/// `tensor.__dlpack__()` returns a capsule, and [`from_dlpack`](Self::from_dlpack) takes the pointer in it. You can
/// then draw the tensor into a texture with [`show`](Self::show), or pass its [`view`](Self::view) to a kernel on
/// backend `B`.
///
/// ```no_run
/// use cugl::{Auto, Shared, Style, Tensor, WriteDiscard};
///
/// /// `capsule` is the pointer in a Python capsule named `dltensor`, which the caller renames `used_dltensor`.
/// unsafe fn draw(
///     device: &Auto,
///     capsule: *mut std::ffi::c_void,
///     picture: &mut Shared<glium::Texture2d>,
/// ) -> cugl::Result<()> {
///     let tensor = unsafe { Tensor::from_dlpack(device, capsule) }?;
///     let [width, height] = tensor.size();
///     picture.resize_discard((width as u32, height as u32))?;
///     tensor.show(&mut picture.map(WriteDiscard)?.view(), &Style::new().auto_range())
/// }
/// ```
///
/// # Accepted tensors
///
/// - The shape is read as a picture: `[height, width]`, or `[height, width, channels]` if the last dimension is 4 or
///   less, or else `[channels, height, width]`. Leading dimensions of 1 are dropped, and a vector is one row.
/// - The strides may be anything.
/// - The element type is [`Showable`], or `bool`, which is read as `u8` and shown on a scale from 0 to 1.
/// - The memory is on the backend's GPU or, for a CPU backend, on the host.
///
/// # Dropping
///
/// Dropping a `Tensor` does not block. cugl calls the framework's deleter once the backend's work has run. It checks
/// for that when a later tensor is created or dropped, in [`synchronize`](Backend::synchronize), and when the backend
/// is dropped.
///
/// # Streams
///
/// PyTorch and CuPy use CUDA's default stream unless they are told otherwise, and that stream is always ordered with
/// the backend's. For any other stream, call [`order_with`](Self::order_with). Passing the backend's
/// [`raw_handle`](super::Stream::raw_handle) to `__dlpack__(stream=..)` orders only the framework's earlier work, and
/// not its later work.
pub struct Tensor<B: Backend = Auto> {
    /// Calls the framework's deleter when it is dropped. It is `None` only while the tensor is being dropped.
    owner: Option<Box<dyn Send>>,
    memory: TensorMemory,
    sample: SampleType,
    layout: ArrayLayout,
    /// The framework's stream, if [`order_with`](Self::order_with) was called.
    framework_stream: Option<*mut c_void>,
    backend: B,
}

/// The memory that a tensor spans, from its lowest element to its highest.
struct TensorMemory {
    address: u64,
    bytes: usize,
}

impl TensorMemory {
    /// Locates a span of `len` elements, in which the tensor's first element has index `origin`. Returns `None` if the
    /// address is null or misaligned, or if the span overflows the address space.
    fn of(tensor: &DLTensor, sample: SampleType, len: usize, origin: usize) -> Option<Self> {
        let bytes = len.checked_mul(sample.bytes())?;
        if bytes == 0 {
            return Some(Self { address: ALIGN as u64, bytes: 0 });
        }
        let first = (tensor.data.expose_provenance() as u64).checked_add(tensor.byte_offset)?;
        let address = first.checked_sub((origin * sample.bytes()) as u64)?;
        let is_valid = !tensor.data.is_null()
            && address.is_multiple_of(sample.bytes() as u64)
            && address.checked_add(bytes as u64).is_some();
        if is_valid { Some(Self { address, bytes }) } else { None }
    }
}

impl fmt::Display for TensorMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the tensor")
    }
}

impl Source for TensorMemory {
    fn handle(&self, _: usize) -> Option<u64> {
        Some(self.address)
    }
}

/// Checks that the tensor is in memory that `backend` can read.
fn check_device(tensor: &DLTensor, backend: &impl Backend) -> Result<()> {
    let kind = tensor.device.device_type;
    let id = tensor.device.device_id;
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

/// Interprets a shape and its strides as a picture.
///
/// Returns a layout in which the element at the lowest address has index 0, and the index of the tensor's first
/// element. That index is not 0 if a stride is negative.
fn layout_of(shape: &[i64], strides: Option<&[i64]>, sample: SampleType) -> Result<(ArrayLayout, usize)> {
    let refused = || {
        let remedy = "give it the shape [height, width], with up to 4 channels before or after";
        Error::UnsupportedTensor { problem: format!("a tensor of shape {shape:?} is no picture"), remedy }
    };
    let overflow = || Error::overflow(format_args!("a tensor of shape {shape:?} and strides {strides:?}"));
    // CuPy converts a negative stride from bytes to elements as if it were unsigned. Multiplying it back with wrapping
    // recovers the stride in bytes, which is then divided with its sign.
    let signed = |stride: i64| (stride.wrapping_mul(sample.bytes() as i64) / sample.bytes() as i64) as isize;
    // The length and the stride of each axis. A tensor with no strides is packed in row-major order.
    let mut axes = Vec::new();
    let mut packed = 1isize;
    for (axis, &side) in shape.iter().enumerate().rev() {
        let len = usize::try_from(side).map_err(|_| refused())?;
        let stride = strides.map_or(packed, |strides| signed(strides[axis]));
        axes.insert(0, (len, stride));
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
    let mut origin = 0usize;
    for (side, stride) in axes {
        let below_first = side.saturating_sub(1).checked_mul(stride.min(0).unsigned_abs()).ok_or_else(overflow)?;
        origin = origin.checked_add(below_first).ok_or_else(overflow)?;
    }
    Ok((ArrayLayout::signed(axes.map(|axis| axis.0), axes.map(|axis| axis.1), origin), origin))
}

impl<B: Backend> Tensor<B> {
    /// Takes ownership of a `DLManagedTensor`, which is the pointer in a Python capsule named `dltensor`.
    ///
    /// # Errors
    /// - [`Error::UnsupportedTensor`] if the tensor is null or malformed, or if its device, element type or shape is
    ///   not [accepted](Self#accepted-tensors).
    /// - [`Error::InvalidLayout`] if its size overflows.
    ///
    /// After an error, the tensor's deleter has been called.
    ///
    /// # Safety
    /// - `managed` must be null, or point to a valid `DLManagedTensor` that the caller owns.
    /// - Its deleter must be safe to call on any thread.
    /// - While this value lives, and until the backend's work on it has run, every write to the tensor's memory must be
    ///   ordered with that work.
    /// - On the CPU, nothing may write the memory while a slice of its view is borrowed.
    pub unsafe fn from_dlpack(backend: &B, managed: *mut c_void) -> Result<Self> {
        // SAFETY: `new` has the same contract as this function.
        unsafe { Self::new::<DLManagedTensor>(backend, managed.cast()) }
    }

    /// Like [`from_dlpack`](Self::from_dlpack), for the `DLManagedTensorVersioned` of DLPack 1.
    ///
    /// # Errors
    /// As for [`from_dlpack`](Self::from_dlpack).
    ///
    /// # Safety
    /// As for [`from_dlpack`](Self::from_dlpack).
    pub unsafe fn from_dlpack_versioned(backend: &B, managed: *mut c_void) -> Result<Self> {
        // SAFETY: `new` has the same contract as this function.
        unsafe { Self::new::<DLManagedTensorVersioned>(backend, managed.cast()) }
    }

    /// # Safety
    /// As for [`from_dlpack`](Self::from_dlpack).
    unsafe fn new<M: ManagedTensorBase + 'static>(backend: &B, managed: *mut M) -> Result<Self> {
        let malformed = |error: &dyn fmt::Display| Error::UnsupportedTensor {
            problem: format!("the tensor is unusable ({error})"),
            remedy: "export it again",
        };
        // SAFETY: the caller vouches for `managed`. Once it has been validated, its shape and strides have `ndim`
        // elements.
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
        let memory = TensorMemory::of(&tensor, sample, layout.required_len()?, origin)
            .ok_or_else(|| malformed(&format_args!("no `{}` array can be at {:?}", sample.name(), tensor.data)))?;
        backend.state().deferred_frees.release_finished(backend.state().queue());
        Ok(Self {
            owner: Some(Box::new(owner)),
            memory,
            sample,
            layout,
            framework_stream: None,
            backend: backend.clone(),
        })
    }

    /// Orders the backend's work with the framework's `stream`.
    ///
    /// The backend's later work waits for the work queued on `stream` so far. Dropping the tensor then makes `stream`
    /// wait for the backend's work, so that the framework can overwrite the tensor straight away. Neither wait blocks
    /// the thread. On the CPU this does nothing.
    ///
    /// # Errors
    /// [`Error::Capturing`] if `stream` is being captured and the backend's stream is not.
    ///
    /// # Safety
    /// `stream` must be a `cudaStream_t` that outlives the tensor, or one of the default streams.
    pub unsafe fn order_with(&mut self, stream: *mut c_void) -> Result<()> {
        let Some(ours) = self.backend.state().queue().stream() else { return Ok(()) };
        // SAFETY: the caller vouches for the stream.
        unsafe { ours.wait_for_raw_stream(stream) }?;
        self.framework_stream = Some(stream);
        Ok(())
    }

    /// The width and height of the tensor as a picture.
    pub fn size(&self) -> [usize; 2] {
        [self.layout.extent[0], self.layout.extent[1]]
    }

    /// The positions of the picture's elements within [`view`](Self::view).
    pub fn layout(&self) -> ArrayLayout {
        self.layout
    }

    pub(crate) fn samples(&self) -> (View<'_, u8, ReadOnly, B>, SampleType) {
        // SAFETY: `owner` keeps the memory alive until the work has run, and the caller of `from_dlpack` vouches that
        // writes to it are ordered.
        let raw = unsafe { RawView::new(self.backend.state().queue(), &self.memory, ReadOnly) };
        (View::at(raw, self.memory.address, self.memory.bytes), self.sample)
    }

    /// A flat view of the memory from the tensor's lowest element to its highest, including any gaps that its strides
    /// leave.
    ///
    /// # Errors
    /// [`Error::TypeMismatch`] if the elements are not of type `T`. Use `u8` for a tensor of `bool`.
    pub fn view<T: Showable>(&self) -> Result<View<'_, T, ReadOnly, B>> {
        if T::TYPE != self.sample.stored() {
            let problem = format!("the tensor's elements are `{}`, not `{}`", self.sample.name(), T::TYPE.name());
            return Err(Error::TypeMismatch { problem, remedy: "ask for that type" });
        }
        self.samples().0.reinterpret()
    }

    /// Draws the tensor into `target` as a picture, whatever its element type is.
    ///
    /// # Errors
    /// As for [`View::show`].
    pub fn show(&self, target: &mut ImageView<'_, impl Writable, B>, style: &Style) -> Result<()> {
        draw(&[self.samples().0.erased()], self.sample, self.layout, target.erased(), style, None)
    }
}

impl<B: Backend> Drop for Tensor<B> {
    fn drop(&mut self) {
        let state = self.backend.state();
        let queue = state.queue();
        let _context = queue.restore_context_on_drop();
        if let Some(ours) = queue.stream()
            && let Some(framework_stream) = self.framework_stream
        {
            // SAFETY: the caller of `order_with` vouches that the stream outlives the tensor.
            let ordered = unsafe { ours.make_raw_stream_wait(framework_stream) };
            if let Err(error) = ordered {
                error.log("making a tensor's stream wait");
            }
        }
        if let Some(owner) = self.owner.take() {
            state.deferred_frees.keep(queue, owner);
        }
    }
}

impl<B: Backend> fmt::Debug for Tensor<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({:?} of {})", self.layout.extent, self.sample.name())
    }
}
