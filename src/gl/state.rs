//! Changes OpenGL's state for the length of a closure, and then puts it back.

use super::bind::Slot;
use super::{CurrentContext, sys};

/// One direction of pixel transfers.
pub(super) struct Direction {
    pub buffer: Slot,
    /// The alignment first, then those that must be 0.
    parameters: [u32; 7],
    /// How many of those ES has.
    on_es: usize,
}

pub(super) const PACK: Direction = Direction {
    buffer: Slot::new(sys::PIXEL_PACK_BUFFER, sys::PIXEL_PACK_BUFFER_BINDING),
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

pub(super) const UNPACK: Direction = Direction {
    buffer: Slot::new(sys::PIXEL_UNPACK_BUFFER, sys::PIXEL_UNPACK_BUFFER_BINDING),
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

/// The arithmetic that a compatibility profile does on transferred pixels, with the values at which it does none.
const ARITHMETIC: [(u32, f32); 14] = [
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

/// Runs `work` with a value changed from `found` to `wanted`, if the two differ.
pub(super) fn changed<V: PartialEq + Copy, T>(found: V, wanted: V, set: impl Fn(V), work: impl FnOnce() -> T) -> T {
    if found == wanted {
        return work();
    }
    set(wanted);
    let result = work();
    set(found);
    result
}

impl CurrentContext<'_> {
    pub(super) fn floats<const N: usize>(self, name: u32) -> [f32; N] {
        let mut values = [0.0; 4];
        // SAFETY: the context is current, and nothing that this module asks for has more than four values.
        unsafe { self.api.GetFloatv(name, values.as_mut_ptr()) };
        std::array::from_fn(|index| values[index])
    }

    /// Turns capabilities on or off. `GL_NONE` stands for one that this context lacks.
    pub(super) fn switched<const N: usize, T>(self, wanted: [(u32, bool); N], work: impl FnOnce() -> T) -> T {
        // SAFETY: the context is current.
        let is_on = |capability| capability != sys::NONE && unsafe { self.api.IsEnabled(capability) } == sys::TRUE;
        let set = |states: [(u32, bool); N]| {
            for (capability, on) in states.into_iter().filter(|&(capability, on)| is_on(capability) != on) {
                // SAFETY: as above. There is a scissor test for each viewport, and only the first is ours to change.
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
        changed(wanted.map(|(capability, _)| (capability, is_on(capability))), wanted, set, work)
    }

    /// Makes pixels cross packed tightly and unchanged, through `buffer`, or through host memory if that is 0.
    pub(super) fn with_plain_pixels<T>(self, direction: &Direction, buffer: u32, work: impl FnOnce() -> T) -> T {
        let Direction { buffer: slot, parameters, on_es } = *direction;
        let present = &parameters[..if self.api.is_es { on_es } else { parameters.len() }];
        let inverts = self.features.pack_invert && slot.target == sys::PIXEL_PACK_BUFFER;
        let found = (
            parameters.map(|name| if present.contains(&name) { self.integer(name) } else { 0 }),
            inverts.then(|| self.integer(sys::PACK_INVERT_MESA)),
            self.is_compatibility.get().then(|| ARITHMETIC.map(|(name, _)| self.floats::<1>(name)[0])),
        );
        let neutral = ARITHMETIC.map(|(_, value)| value);
        let wanted = ([1, 0, 0, 0, 0, 0, 0], found.1.and(Some(0)), found.2.and(Some(neutral)));
        // SAFETY: the context is current and has each parameter, and these calls take no pointers.
        let set = |(values, invert, arithmetic): ([i32; 7], Option<i32>, Option<[f32; 14]>)| unsafe {
            present.iter().zip(values).for_each(|(&name, value)| self.api.PixelStorei(name, value));
            invert.into_iter().for_each(|invert| self.api.PixelStorei(sys::PACK_INVERT_MESA, invert));
            let arithmetic = ARITHMETIC.iter().zip(arithmetic.into_iter().flatten());
            arithmetic.for_each(|(&(name, _), value)| self.api.PixelTransferf(name, value));
        };
        self.with_buffer(slot, buffer, || changed(found, wanted, set, work))
    }
}
