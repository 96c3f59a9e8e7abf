//! Changes OpenGL state while a closure runs, and then restores the app's values.

use super::bind::BindingPoint;
use super::{CurrentContext, sys};

/// The state that controls one direction of pixel transfers: pack (reading an image) or unpack (writing one).
pub(super) struct PixelDirection {
    pub buffer: BindingPoint,
    /// The `glPixelStore` parameters. The first is the alignment, whose neutral value is 1. For the others it is 0.
    parameters: [u32; 7],
    /// How many of `parameters`, counted from the first, exist on ES.
    on_es: usize,
}

pub(super) const PACK: PixelDirection = PixelDirection {
    buffer: BindingPoint::new(sys::PIXEL_PACK_BUFFER, sys::PIXEL_PACK_BUFFER_BINDING),
    parameters: [
        sys::PACK_ALIGNMENT,
        sys::PACK_ROW_LENGTH,
        sys::PACK_SKIP_PIXELS,
        sys::PACK_SKIP_ROWS,
        sys::PACK_IMAGE_HEIGHT,
        sys::PACK_SKIP_IMAGES,
        sys::PACK_SWAP_BYTES,
    ],
    on_es: 4,
};

pub(super) const UNPACK: PixelDirection = PixelDirection {
    buffer: BindingPoint::new(sys::PIXEL_UNPACK_BUFFER, sys::PIXEL_UNPACK_BUFFER_BINDING),
    parameters: [
        sys::UNPACK_ALIGNMENT,
        sys::UNPACK_ROW_LENGTH,
        sys::UNPACK_IMAGE_HEIGHT,
        sys::UNPACK_SKIP_PIXELS,
        sys::UNPACK_SKIP_ROWS,
        sys::UNPACK_SKIP_IMAGES,
        sys::UNPACK_SWAP_BYTES,
    ],
    on_es: 6,
};

/// The compatibility profile's `glPixelTransfer` parameters, each with the value at which it leaves pixels unchanged.
const PIXEL_TRANSFER: [(u32, f32); 14] = [
    (sys::RED_SCALE, 1.0),
    (sys::GREEN_SCALE, 1.0),
    (sys::BLUE_SCALE, 1.0),
    (sys::ALPHA_SCALE, 1.0),
    (sys::DEPTH_SCALE, 1.0),
    (sys::RED_BIAS, 0.0),
    (sys::GREEN_BIAS, 0.0),
    (sys::BLUE_BIAS, 0.0),
    (sys::ALPHA_BIAS, 0.0),
    (sys::DEPTH_BIAS, 0.0),
    (sys::MAP_COLOR, 0.0),
    (sys::MAP_STENCIL, 0.0),
    (sys::INDEX_SHIFT, 0.0),
    (sys::INDEX_OFFSET, 0.0),
];

/// Runs `work` with a piece of state set to `wanted`, and then sets it back to `found`. `set` is not called if the two
/// are equal.
pub(super) fn with_state<V: PartialEq + Copy, T>(found: V, wanted: V, set: impl Fn(V), work: impl FnOnce() -> T) -> T {
    if found == wanted {
        return work();
    }
    set(wanted);
    let result = work();
    set(found);
    result
}

/// The values of the state that affects one direction of pixel transfers.
#[derive(Clone, Copy, PartialEq)]
struct PixelState {
    /// The values of [`PixelDirection::parameters`], with 0 for any that the context lacks.
    store: [i32; 7],
    /// `GL_PACK_INVERT_MESA`, where it applies.
    invert: Option<i32>,
    /// The values of [`PIXEL_TRANSFER`], in a compatibility profile.
    transfer: Option<[f32; 14]>,
}

impl CurrentContext<'_> {
    pub(super) fn get_floats<const N: usize>(self, name: u32) -> [f32; N] {
        let mut values = [0.0; 4];
        // SAFETY: the context is current, and callers pass only parameters that have at most four values.
        unsafe { self.api.GetFloatv(name, values.as_mut_ptr()) };
        std::array::from_fn(|index| values[index])
    }

    /// Runs `work` with each capability enabled or disabled as `wanted` says. Pass `GL_NONE` with `false` for a
    /// capability that the context lacks.
    pub(super) fn with_capabilities<const N: usize, T>(self, wanted: [(u32, bool); N], work: impl FnOnce() -> T) -> T {
        // SAFETY: the context is current.
        let is_on = |capability| capability != sys::NONE && unsafe { self.api.IsEnabled(capability) } == sys::TRUE;
        let set = |states: [(u32, bool); N]| {
            for (capability, on) in states.into_iter().filter(|&(capability, on)| is_on(capability) != on) {
                // Each viewport has its own scissor test, and only the first viewport's may be changed.
                // SAFETY: the context is current.
                unsafe {
                    match (capability == sys::SCISSOR_TEST && self.features.viewport_array, on) {
                        (true, true) => self.api.Enablei(capability, 0),
                        (true, false) => self.api.Disablei(capability, 0),
                        (false, true) => self.api.Enable(capability),
                        (false, false) => self.api.Disable(capability),
                    }
                }
            }
        };
        with_state(wanted.map(|(capability, _)| (capability, is_on(capability))), wanted, set, work)
    }

    /// Runs `work` with neutral pixel state: transfers in `direction` are tightly packed and leave the values
    /// unchanged. They go through `buffer`, or through host memory if that is 0.
    pub(super) fn with_neutral_pixel_state<T>(
        self,
        direction: &PixelDirection,
        buffer: u32,
        work: impl FnOnce() -> T,
    ) -> T {
        let PixelDirection { buffer: point, parameters, on_es } = *direction;
        let present = &parameters[..if self.api.is_es { on_es } else { parameters.len() }];
        let inverts = self.features.pack_invert && point.target == sys::PIXEL_PACK_BUFFER;
        let found = PixelState {
            store: parameters.map(|name| if present.contains(&name) { self.get_integer(name) } else { 0 }),
            invert: inverts.then(|| self.get_integer(sys::PACK_INVERT_MESA)),
            transfer: self
                .is_compatibility
                .get()
                .then(|| PIXEL_TRANSFER.map(|(name, _)| self.get_floats::<1>(name)[0])),
        };
        let wanted = PixelState {
            store: [1, 0, 0, 0, 0, 0, 0],
            invert: found.invert.map(|_| 0),
            transfer: found.transfer.map(|_| PIXEL_TRANSFER.map(|(_, neutral)| neutral)),
        };
        // SAFETY: the context is current and has each parameter, and these calls take no pointers.
        let set = |state: PixelState| unsafe {
            for (&name, value) in present.iter().zip(state.store) {
                self.api.PixelStorei(name, value);
            }
            if let Some(invert) = state.invert {
                self.api.PixelStorei(sys::PACK_INVERT_MESA, invert);
            }
            if let Some(values) = state.transfer {
                for (&(name, _), value) in PIXEL_TRANSFER.iter().zip(values) {
                    self.api.PixelTransferf(name, value);
                }
            }
        };
        self.with_buffer(point, buffer, || with_state(found, wanted, set, work))
    }
}
