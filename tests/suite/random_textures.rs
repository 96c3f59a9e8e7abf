//! Builds textures in random legal ways. Sharing one must give the right bytes, or an error that names a way that
//! works.

#![allow(clippy::undocumented_unsafe_blocks)]

use bytemuck::{cast_slice, pod_collect_to_vec};
use cugl::half::f16;
use cugl::resource::{Kind, Shareable, Texels};
use cugl::view::Texel;
use cugl::{Backend, Format, ImageView, MapFlags, Shared, Twin};
use fastrand::Rng;
use glow::*;

use crate::contexts::Profile;
use crate::raw_gl::{self, Picture, noise};
use crate::rig::Rig;

on_every_backend!(desktop: right_bytes_or_a_refusal);

/// Which values a format holds exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Values {
    Any,
    /// 0, 1/3, 2/3 and 1, which a normalised channel with any even number of bits holds exactly.
    Thirds,
    Ends,
    Quarters,
    Signs,
    /// Nearly any from 0 to 1.
    Depths,
}

#[derive(Clone, Copy, Debug)]
struct Stored {
    internal: u32,
    /// The unsized internal format that the driver stores in the same way, if there is one.
    unsized_: u32,
    /// The format that a view has, and the matching `format` argument.
    seen: Format,
    layout: u32,
    values: Values,
    has_alpha: bool,
}

// Legacy formats, which core profiles lack.
const LUMINANCE8: u32 = 0x8040;
const LUMINANCE16: u32 = 0x8042;
const LUMINANCE8_ALPHA8: u32 = 0x8045;
const ALPHA8: u32 = 0x803c;
const INTENSITY8: u32 = 0x804b;
const LUMINANCE32F: u32 = 0x8818;

fn stored(rng: &mut Rng, profile: Profile) -> Stored {
    use {Format::*, Values::*};
    let table = [
        (RGBA8, RGBA, Rgba8, RGBA, Any, true),
        (RGB8, RGB, Rgba8, RGBA, Any, false),
        (SRGB8, SRGB, Srgb8Alpha8, RGBA, Any, false),
        (RGB16, 0, Rgba16, RGBA, Any, false),
        (RGB16F, 0, Rgba16F, RGBA, Any, false),
        (RGB32F, 0, Rgba32F, RGBA, Any, false),
        (RGB8UI, 0, Rgba8Ui, RGBA_INTEGER, Any, false),
        (RGB32I, 0, Rgba32I, RGBA_INTEGER, Any, false),
        (RGB565, 0, Rgba8, RGBA, Ends, false),
        (RGBA4, 0, Rgba8, RGBA, Thirds, true),
        (RGB10_A2, 0, Rgba16, RGBA, Thirds, true),
        (R11F_G11F_B10F, 0, Rgba16F, RGBA, Quarters, false),
        (RGB9_E5, 0, Rgba16F, RGBA, Quarters, false),
        (RG8_SNORM, 0, Rg16F, RG, Signs, true),
        (RGBA16_SNORM, 0, Rgba32F, RGBA, Signs, true),
        (DEPTH_COMPONENT16, 0, R32F, DEPTH_COMPONENT, Depths, true),
        (DEPTH_COMPONENT24, DEPTH_COMPONENT, R32F, DEPTH_COMPONENT, Depths, true),
        (DEPTH_COMPONENT32F, 0, R32F, DEPTH_COMPONENT, Depths, true),
        (DEPTH24_STENCIL8, DEPTH_STENCIL, R32F, DEPTH_COMPONENT, Depths, true),
        (DEPTH32F_STENCIL8, 0, R32F, DEPTH_COMPONENT, Depths, true),
        (STENCIL_INDEX8, 0, R8Ui, STENCIL_INDEX, Any, true),
        (LUMINANCE8, LUMINANCE, R8, LUMINANCE, Any, true),
        (LUMINANCE16, 0, R16, LUMINANCE, Any, true),
        (LUMINANCE32F, 0, R32F, LUMINANCE, Quarters, true),
        (LUMINANCE8_ALPHA8, LUMINANCE_ALPHA, Rg8, LUMINANCE_ALPHA, Any, true),
        (ALPHA8, ALPHA, R8, ALPHA, Any, true),
        (INTENSITY8, 0, R8, RED, Any, true),
    ];
    if rng.u8(..3) == 0 {
        let seen = *rng.choice(Format::ALL).unwrap();
        let (internal, layout, _) = raw_gl::enums(seen);
        return Stored { internal, unsized_: 0, seen, layout, values: Any, has_alpha: true };
    }
    let (internal, unsized_, seen, layout, values, has_alpha) =
        table[rng.usize(..if profile == Profile::Core { 21 } else { 27 })];
    Stored { internal, unsized_, seen, layout, values, has_alpha }
}

impl Stored {
    fn enums(&self) -> (u32, u32, u32) {
        (self.internal, self.layout, raw_gl::enums(self.seen).2)
    }

    fn is_shareable(&self) -> bool {
        self.internal == raw_gl::enums(self.seen).0
    }

    fn channel(&self, value: f32) -> Vec<u8> {
        let name = self.seen.to_string();
        let width = self.seen.texel_bytes() / self.seen.channels();
        match (name.chars().last().unwrap(), width) {
            ('F', 2) => f16::from_f32(value).to_le_bytes().into(),
            ('F', _) => value.to_le_bytes().into(),
            ('I', _) => (value as u32).to_le_bytes()[..width].into(),
            _ => ((value * 65535.0).round() as u16).to_le_bytes()[..width].into(),
        }
    }

    fn texels(&self, rng: &mut Rng, bytes: usize) -> Vec<u8> {
        let mut texels = noise(rng, self.seen, bytes);
        for (index, channel) in texels.chunks_mut(self.seen.texel_bytes() / self.seen.channels()).enumerate() {
            channel.copy_from_slice(&self.channel(match self.values {
                _ if !self.has_alpha && index % 4 == 3 => 1.0,
                Values::Any => continue,
                Values::Thirds => f32::from(rng.u8(..4)) / 3.0,
                Values::Ends => f32::from(rng.u8(..2)),
                Values::Quarters => f32::from(rng.u8(..5)) / 4.0,
                Values::Signs => f32::from(rng.i8(-1..2)),
                Values::Depths => rng.f32(),
            }));
        }
        texels
    }

    /// The picture and the enums under which a signed normalised format crosses as integers, and their size.
    /// Drivers differ in how they convert them to floats on the way.
    fn as_integers(&self, picture: &Picture) -> (Picture, (u32, u32, u32), usize) {
        let (format, scalar, width) =
            if self.internal == RG8_SNORM { (Format::Rg8I, BYTE, 1) } else { (Format::Rgba16I, SHORT, 2) };
        (Picture { format, ..*picture }, (self.internal, self.layout, scalar), width)
    }

    fn signs(&self, width: usize) -> [(Vec<u8>, Vec<u8>); 3] {
        [-1i16, 0, 1]
            .map(|sign| (self.channel(sign.into()), (sign * [127, 32767][width - 1]).to_le_bytes()[..width].to_vec()))
    }

    fn write(&self, gl: &Context, picture: &Picture, level: u32, bytes: &[u8]) {
        if self.values != Values::Signs {
            return picture.write_as(gl, self.enums(), level, bytes);
        }
        let (picture, enums, width) = self.as_integers(picture);
        let signs = self.signs(width);
        let integers = bytes.chunks(2 * width).flat_map(|float| &signs.iter().find(|sign| sign.0 == float).unwrap().1);
        picture.write_as(gl, enums, level, &integers.copied().collect::<Vec<_>>());
    }

    fn read(&self, gl: &Context, picture: &Picture, level: u32) -> Vec<u8> {
        if self.values != Values::Signs {
            return picture.read_as(gl, self.enums(), level);
        }
        let (picture, enums, width) = self.as_integers(picture);
        let signs = self.signs(width);
        let integers = picture.read_as(gl, enums, level);
        let floats = integers.chunks(width).filter_map(|integer| signs.iter().find(|sign| sign.1 == integer));
        floats.flat_map(|sign| sign.0.clone()).collect()
    }

    fn agree(&self, found: &[u8], expected: &[u8]) -> bool {
        if self.values != Values::Depths || self.internal == DEPTH_COMPONENT32F || self.internal == DEPTH32F_STENCIL8 {
            return found == expected;
        }
        let step = if self.internal == DEPTH_COMPONENT16 { 1.0 / 65535.0 } else { 1.0 / 16_777_215.0 };
        let [found, expected] = [found, expected].map(pod_collect_to_vec::<u8, f32>);
        found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 2.0 * step)
    }
}

/// A texture, and the expected outcome of sharing it.
#[derive(Debug)]
struct Case {
    stored: Stored,
    /// The texture that owns the storage, and how many of its levels have texels.
    owner: Picture,
    owner_levels: u32,
    shared: Picture,
    /// The owner's levels and layers that a view of the shared texture shows.
    levels: std::ops::Range<u32>,
    first_layer: u32,
    base_level: u32,
    is_mutable: bool,
    /// Whether the mip chain is followed by a level that does not fit it.
    has_stray_level: bool,
    parameters: Vec<(u32, u32)>,
}

fn build(gl: &Context, rng: &mut Rng, profile: Profile) -> Case {
    use Kind::*;
    let stored = stored(rng, profile);
    let is_depth = stored.values == Values::Depths || stored.layout == STENCIL_INDEX;
    let kind = match *rng.choice(&[Texture2d, Texture2dArray, Texture3d, Cubemap, Rectangle, Renderbuffer]).unwrap() {
        Texture3d if is_depth => Texture2dArray,
        // Not every driver has renderbuffers of the other formats.
        Renderbuffer if !(stored.is_shareable() || is_depth || matches!(stored.internal, RGB8 | RGB565 | RGB10_A2)) => {
            Texture2d
        }
        kind => kind,
    };
    let [width, height] = [(); 2].map(|()| rng.u32(1..70));
    let size = match kind {
        Texture2dArray | Texture3d => [width, height, rng.u32(1..8)],
        Cubemap => [width, width, 6],
        _ => [width, height, 1],
    };
    let longest = size[..if kind == Texture3d { 3 } else { 2 }].iter().max().unwrap().ilog2() + 1;
    let longest = if matches!(kind, Rectangle | Renderbuffer) { 1 } else { longest };
    let owner_levels = rng.u32(1..=longest);
    let is_mutable = kind != Renderbuffer && rng.bool();

    let mut enums = stored.enums();
    let owner = if is_mutable {
        enums.0 = if stored.unsized_ != 0 && rng.bool() { stored.unsized_ } else { enums.0 };
        Picture::mutable(gl, enums, kind, stored.seen, size, owner_levels)
    } else {
        Picture::stored_as(gl, enums.0, kind, stored.seen, size, owner_levels)
    };
    let has_stray_level = is_mutable && owner_levels < longest && rng.bool();
    if has_stray_level {
        let [width, height, depth] = owner.size_at(owner_levels);
        let (size, faces) =
            if kind == Cubemap { ([width, height, 1], rng.u32(1..6)) } else { ([width + 1, height, depth], 1) };
        (0..faces).for_each(|face| owner.specify(gl, enums, owner_levels, face, size));
    }

    let (mut shared, mut levels, mut first_layer) = (owner, 0..owner_levels, 0);
    if !is_mutable && kind != Renderbuffer && rng.bool() {
        let start = if rng.bool() { 0 } else { rng.u32(..owner_levels) };
        levels = start..rng.u32(start + 1..=owner_levels);
        let mut layers = 1;
        shared.size = owner.size_at(start);
        if matches!(kind, Texture2dArray | Cubemap) {
            first_layer = if rng.bool() { 0 } else { rng.u32(..size[2]) };
            (shared.kind, layers) =
                if rng.bool() { (Texture2d, 1) } else { (Texture2dArray, rng.u32(1..=size[2] - first_layer)) };
            shared.size[2] = layers;
        }
        let target = raw_gl::targets(shared.kind).0;
        let count = levels.len() as u32;
        unsafe {
            shared.name = gl.create_texture().unwrap().0.get();
            call!(glTextureView(shared.name, target, owner.name, enums.0, start, count, first_layer, layers));
        }
    }

    let (mut parameters, mut base_level) = (Vec::new(), 0);
    if !matches!(kind, Rectangle | Renderbuffer) {
        base_level = if rng.u8(..4) == 0 { rng.u32(..levels.len() as u32) } else { 0 };
        let max_level = if rng.bool() { 1000 } else { rng.u32(base_level..=levels.len() as u32) };
        levels = levels.start + base_level..levels.end.min(levels.start + max_level + 1);
        let filter = *rng.choice(&[NEAREST, LINEAR, NEAREST_MIPMAP_LINEAR, NEAREST_MIPMAP_NEAREST]).unwrap();
        parameters.extend([
            (TEXTURE_BASE_LEVEL, base_level),
            (TEXTURE_MAX_LEVEL, max_level),
            (TEXTURE_MIN_FILTER, filter),
        ]);
    }
    if kind != Renderbuffer {
        let extras = [
            (TEXTURE_SWIZZLE_R, ONE),
            (TEXTURE_COMPARE_MODE, COMPARE_REF_TO_TEXTURE),
            (DEPTH_STENCIL_TEXTURE_MODE, STENCIL_INDEX),
            (TEXTURE_MAG_FILTER, LINEAR),
        ];
        parameters.extend(extras.into_iter().filter(|_| rng.u8(..3) == 0));
    }
    for &(parameter, value) in &parameters {
        unsafe { call!(glTextureParameteri(shared.name, parameter, value)) };
    }
    Case {
        stored,
        owner,
        owner_levels,
        shared,
        levels,
        first_layer,
        base_level,
        is_mutable,
        has_stray_level,
        parameters,
    }
}

/// Reads the view if it may, and then writes it if it may.
fn exchange<B: Backend>(view: ImageView<MapFlags, B>, bytes: &[u8]) -> Option<Vec<u8>> {
    fn typed<T: Texel, B: Backend>(mut view: ImageView<MapFlags, B>, bytes: &[u8]) -> Option<Vec<u8>> {
        let found = (view.flags() != MapFlags::WriteDiscard).then(|| cast_slice(&view.to_vec::<T>().unwrap()).to_vec());
        if view.flags() != MapFlags::ReadOnly {
            view.copy_from_slice(&pod_collect_to_vec::<u8, T>(bytes)).unwrap();
        }
        found
    }
    macro_rules! by_type {
        ($($scalar:pat => $channel:ty),+) => {
            match (raw_gl::enums(view.format()).2, view.format().channels()) {
                $(($scalar, 1) => typed::<$channel, B>(view, bytes),
                ($scalar, 2) => typed::<[$channel; 2], B>(view, bytes),
                ($scalar, _) => typed::<[$channel; 4], B>(view, bytes),)+
            }
        };
    }
    by_type!(
        UNSIGNED_BYTE => u8, BYTE => i8, UNSIGNED_SHORT => u16, SHORT => i16, UNSIGNED_INT => u32, INT => i32,
        HALF_FLOAT => f16, _ => f32
    )
}

/// Maps the texture with each access mode, and returns what was wrong, if anything.
fn check<G: Shareable<Content = Texels>, B: Backend>(
    gl: &Context,
    rng: &mut Rng,
    case: &Case,
    model: &mut [Vec<u8>],
    blank: &mut bool,
    mut shared: Shared<G, B>,
) -> Result<(), String> {
    let Case { stored, owner, .. } = case;
    let mut accesses = [MapFlags::None, MapFlags::ReadOnly, MapFlags::WriteDiscard];
    rng.shuffle(&mut accesses);
    for flags in blank.then_some(MapFlags::WriteDiscard).into_iter().chain(accesses) {
        if !std::mem::take(blank) && rng.bool() {
            let level = rng.u32(..case.owner_levels);
            model[level as usize] = stored.texels(rng, owner.bytes_at(level));
            stored.write(gl, owner, level, &model[level as usize]);
        }
        let mut mapped = shared.map(flags).map_err(|error| format!("{flags:?}: {error}"))?;
        let found = (mapped.view().format(), mapped.view().levels(), mapped.view().size());
        if found != (stored.seen, case.levels.len() as u32, case.shared.size_at(case.base_level)) {
            return Err(format!("it is seen as {found:?}"));
        }
        for (index, level) in (0..).zip(case.levels.clone()) {
            let view = mapped.view().level(index).unwrap();
            let layer = owner.bytes_at(level) / owner.size_at(level)[2] as usize;
            let part =
                &mut model[level as usize][case.first_layer as usize * layer..][..view.size()[2] as usize * layer];
            let new = stored.texels(rng, part.len());
            if exchange(view, &new).is_some_and(|found| !stored.agree(&found, part)) {
                return Err(format!("{flags:?}: the view of level {level} is wrong"));
            }
            if flags != MapFlags::ReadOnly {
                part.copy_from_slice(&new);
            }
        }
        mapped.unmap().map_err(|error| format!("{flags:?}: {error}"))?;
        assert_eq!(unsafe { gl.get_error() }, NO_ERROR, "{case:?}");
        for (level, expected) in (0..).zip(&*model) {
            if !stored.agree(&stored.read(gl, owner, level), expected) {
                return Err(format!("{flags:?}: OpenGL's level {level} is wrong"));
            }
        }
    }
    Ok(())
}

fn right_bytes_or_a_refusal(rig: &Rig<impl Backend>) {
    let (gl, device) = (&rig.raw, rig.without_glium());
    let (mut failures, mut plain) = (Vec::new(), 0);
    for seed in 0..500 {
        let rng = &mut Rng::with_seed(seed);
        let case = build(gl, rng, rig.profile);
        let Case { stored, owner, shared, .. } = &case;
        let mut model: Vec<_> = (0..case.owner_levels).map(|level| stored.texels(rng, owner.bytes_at(level))).collect();
        // Some textures are never written by OpenGL, so their first texels come from the backend.
        let mut blank = case.owner_levels == case.levels.len() as u32 && shared.name == owner.name && rng.u8(..3) == 0;
        (0..).zip(&model).filter(|_| !blank).for_each(|(level, bytes)| stored.write(gl, owner, level, bytes));

        let starts_inside = case.levels.start > 0 || case.first_layer > 0;
        let needs_twin = !stored.is_shareable() || case.base_level > 0 || (starts_inside && !rig.copies);
        let outcome = match device.share(shared.raw()) {
            Ok(_) if needs_twin => Err("it was accepted".to_owned()),
            Ok(shared) => check(gl, rng, &case, &mut model, &mut blank, shared).inspect(|()| plain += 1),
            Err(error) if needs_twin && error.to_string().contains("Twin(") => Ok(()),
            Err(error) => Err(error.to_string()),
        };
        let outcome = outcome.and_then(|()| {
            let twin = device.share(Twin(shared.raw())).map_err(|error| error.to_string());
            twin.and_then(|twin| check(gl, rng, &case, &mut model, &mut blank, twin))
                .map_err(|why| format!("as a twin, {why}"))
        });
        assert_eq!(unsafe { gl.get_error() }, NO_ERROR, "{case:?}");
        failures.extend(outcome.err().map(|why| {
            let Case { levels, first_layer, is_mutable, has_stray_level, parameters, owner_levels, .. } = &case;
            format!(
                "seed {seed}: {why}; {:#x} {owner:?} of {owner_levels} levels, mutable {is_mutable}, stray \
                {has_stray_level}, \
                 seen as {} at levels {levels:?} from layer {first_layer}, {parameters:x?}",
                stored.internal, shared.kind
            )
        }));
        [owner, shared].into_iter().for_each(|picture| picture.delete(gl));
    }
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
    assert!(plain > 80, "only {plain} needed no twin");
}
