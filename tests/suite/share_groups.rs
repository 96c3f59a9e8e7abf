//! Checks that cugl does what the OpenGL specification requires in a share group: it uses fences, binds objects again,
//! and copes with objects that another context has deleted.

#![allow(clippy::undocumented_unsafe_blocks)]

use std::cell::RefCell;
use std::ffi::{CStr, c_void};
use std::num::NonZeroU32;

use cugl::resource::Kind;
use cugl::{Auto, Backend, Error, Format, RawBuffer, RawContext, ReadOnly, ReadWrite, Twin, WriteDiscard};
use glow::*;

use crate::contexts::{Plain, Profile, address, current};
use crate::raw_gl::{self, Picture};
use crate::rig::{Rig, logged};

on_every_backend!(
    a_map_in_another_context_waits_for_a_fence_and_binds_anew,
    objects_that_another_context_deleted_stay_bound,
    a_deleted_objects_name_is_never_bound_again,
    a_deleted_buffers_successor_is_not_bound_in_its_place,
    an_app_may_fill_every_texture_unit,
    what_is_dropped_with_no_context_is_released_later,
    a_resource_that_is_dropped_while_mapped_says_so
);

fn open(rig: &Rig<Auto>) -> Auto {
    (rig.open)(&unsafe { RawContext::new(address) }.unwrap())
}

/// Creates two contexts in one share group, and makes the first current.
fn two_contexts(rig: &Rig<Auto>) -> [Plain; 2] {
    let first = Plain::new(rig.profile);
    let second = Plain::sharing(rig.profile, Some(&first));
    first.bind();
    [first, second]
}

fn buffer(gl: &Context, values: &[u32]) -> u32 {
    let name = raw_gl::buffer(gl);
    raw_gl::buffer_data(gl, name, values);
    name
}

/// A call that cugl made to the driver.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Call {
    Fence(usize),
    Wait(usize),
    BindBuffer(u32),
    BindTexture(u32),
}

thread_local! {
    /// Each call, with the context that it was made in.
    static CALLS: RefCell<Vec<(usize, Call)>> = const { RefCell::new(Vec::new()) };
}

/// A loader that forwards to the driver, and records the calls that synchronise contexts.
fn tracing_loader(name: &CStr) -> *const c_void {
    fn note(call: Call) {
        CALLS.with_borrow_mut(|calls| calls.push((current(), call)));
    }
    extern "system" fn fence(condition: u32, flags: u32) -> usize {
        let fence = unsafe { call!(glFenceSync(condition, flags) -> usize) };
        note(Call::Fence(fence));
        fence
    }
    extern "system" fn wait(fence: usize, flags: u32, timeout: u64) {
        note(Call::Wait(fence));
        unsafe { call!(glWaitSync(fence, flags, timeout)) }
    }
    extern "system" fn bind_buffer(target: u32, name: u32) {
        note(Call::BindBuffer(name));
        unsafe { call!(glBindBuffer(target, name)) }
    }
    extern "system" fn bind_texture(target: u32, name: u32) {
        note(Call::BindTexture(name));
        unsafe { call!(glBindTexture(target, name)) }
    }
    extern "system" fn bind_texture_unit(unit: u32, name: u32) {
        note(Call::BindTexture(name));
        unsafe { call!(glBindTextureUnit(unit, name)) }
    }
    match name.to_bytes() {
        b"glFenceSync" => fence as *const c_void,
        b"glWaitSync" => wait as *const c_void,
        b"glBindBuffer" => bind_buffer as *const c_void,
        b"glBindTexture" => bind_texture as *const c_void,
        b"glBindTextureUnit" => bind_texture_unit as *const c_void,
        _ => address(name),
    }
}

/// Real drivers keep the order even without a fence, so this test checks the calls as well as the contents.
fn a_map_in_another_context_waits_for_a_fence_and_binds_anew(rig: &Rig<Auto>) {
    let [first, second] = two_contexts(rig);
    let gl = &rig.raw;
    let device = (rig.open)(&unsafe { RawContext::new(tracing_loader) }.unwrap());
    let name = buffer(gl, &[0; 4]);
    let picture = Picture::new(gl, Kind::Texture2d, Format::R8, [1; 3], 1);
    let mut words = device.share(unsafe { RawBuffer::<u32>::new(name) }).unwrap();
    let mut texture = device.share(picture.raw()).unwrap();

    // While there is one context, nothing waits.
    CALLS.take();
    for value in 1..=2 {
        let mut mapped = device.map((words.with(ReadWrite), texture.with(ReadWrite))).unwrap();
        mapped.view().0.fill(value).unwrap();
        mapped.view().1.copy_from_slice(&[value as u8]).unwrap();
        mapped.unmap().unwrap();
    }
    let calls = CALLS.take();
    assert!(!calls.iter().any(|(_, call)| matches!(call, Call::Wait(_))), "{calls:?}");
    let Some(&(_, Call::Fence(fence))) = calls.last() else { panic!("no fence follows the unmap: {calls:?}") };

    // The wait comes first, and the new bindings after it.
    second.bind();
    let mut mapped = device.map((words.with(ReadWrite), texture.with(ReadOnly))).unwrap();
    let calls = CALLS.take();
    assert_eq!(calls[0], (current(), Call::Wait(fence)));
    assert!(calls.contains(&(current(), Call::BindBuffer(name))), "{calls:?}");
    assert!(calls.contains(&(current(), Call::BindTexture(picture.name))), "{calls:?}");
    assert_eq!(mapped.view().0.to_vec().unwrap(), [2; 4]);
    assert_eq!(mapped.view().1.to_vec::<u8>().unwrap(), [2]);

    // A mapping may also end in another context than it began in.
    mapped.view().0.fill(3).unwrap();
    first.bind();
    mapped.unmap().unwrap();
    let calls = CALLS.take();
    assert_eq!(calls[0], (current(), Call::Wait(fence)));
    assert!(!rig.copies || calls.contains(&(current(), Call::BindBuffer(name))), "{calls:?}");
    assert_eq!(raw_gl::read_buffer(gl, name, 0..4), [3; 4]);
}

/// Objects of each kind that cugl binds something for, made before the app's bindings are.
struct Workload {
    buffer: u32,
    plain: [Picture; 3],
    opaque: Picture,
    depths: Picture,
}

impl Workload {
    fn new(gl: &Context) -> Self {
        let shapes = [(Kind::Texture2d, [1; 3]), (Kind::Cubemap, [1, 1, 6]), (Kind::Renderbuffer, [1; 3])];
        Self {
            buffer: buffer(gl, &[0]),
            plain: shapes.map(|(kind, size)| Picture::new(gl, kind, Format::Rgba8, size, 1)),
            opaque: Picture::stored_as(gl, RGB8, Kind::Texture2d, Format::Rgba8, [1; 3], 1),
            depths: Picture::stored_as(gl, DEPTH_COMPONENT32F, Kind::Texture2d, Format::R32F, [1; 3], 1),
        }
    }

    /// Writes each object through `device`, and reads it again.
    fn run(&self, device: &Auto) {
        macro_rules! round_trip {
            ($object:expr, $values:expr) => {
                let mut shared = device.share($object).unwrap();
                let mut mapped = shared.map(WriteDiscard).unwrap();
                let values = $values;
                mapped.view().copy_from_slice(&values).unwrap();
                mapped.unmap().unwrap();
                let mut found = values.to_vec();
                bytemuck::fill_zeroes(&mut found);
                shared.map(ReadOnly).unwrap().view().copy_to_slice(&mut found).unwrap();
                assert_eq!(found, values);
            };
        }
        round_trip!(unsafe { RawBuffer::<u32>::new(self.buffer) }, [7u32]);
        for picture in &self.plain {
            round_trip!(picture.raw(), vec![[1u8, 2, 3, 4]; picture.size[2] as usize]);
        }
        round_trip!(Twin(self.opaque.raw()), [[1u8, 2, 3, 255]]);
        round_trip!(Twin(self.depths.raw()), [0.25f32]);
    }
}

/// One context binds objects and another deletes them. They stay alive in the first, but cannot be bound again by name.
fn objects_that_another_context_deleted_stay_bound(rig: &Rig<Auto>) {
    let [first, second] = two_contexts(rig);
    let gl = &rig.raw;
    let workload = Workload::new(gl);
    let flat = Picture::new(gl, Kind::Texture2d, Format::R32F, [13, 1, 1], 1);
    let cube = Picture::new(gl, Kind::Cubemap, Format::R8, [17, 17, 6], 1);
    let words = buffer(gl, &[0; 19]);
    let sampler = unsafe { gl.create_sampler() }.unwrap();
    unsafe {
        call!(glBindTexture(TEXTURE_2D, flat.name));
        call!(glBindTexture(TEXTURE_CUBE_MAP, cube.name));
        call!(glBindImageTexture(0u32, flat.name, 0, 0u8, 0, READ_ONLY, R32F));
        call!(glBindBufferBase(SHADER_STORAGE_BUFFER, 0u32, words));
        call!(glBindBuffer(SHADER_STORAGE_BUFFER, 0u32));
        call!(glBindBuffer(COPY_READ_BUFFER, words));
        call!(glBindBuffer(COPY_WRITE_BUFFER, words));
        gl.bind_sampler(0, Some(sampler));
    }
    second.bind();
    flat.delete(gl);
    cube.delete(gl);
    raw_gl::delete_buffer(gl, words);
    unsafe { gl.delete_sampler(sampler) };
    first.bind();

    let state = || unsafe {
        let names = [ACTIVE_TEXTURE, TEXTURE_BINDING_2D, TEXTURE_BINDING_CUBE_MAP, SAMPLER_BINDING];
        let indexed = [IMAGE_BINDING_NAME, SHADER_STORAGE_BUFFER_BINDING];
        let widths = [TEXTURE_2D, TEXTURE_CUBE_MAP_POSITIVE_X].map(|target| {
            let mut width = 0;
            call!(glGetTexLevelParameteriv(target, 0, TEXTURE_WIDTH, &raw mut width));
            width
        });
        let sizes =
            [COPY_READ_BUFFER, COPY_WRITE_BUFFER].map(|target| gl.get_buffer_parameter_i32(target, BUFFER_SIZE));
        let names = names.map(|query| gl.get_parameter_i32(query));
        (widths, sizes, names, indexed.map(|query| gl.get_parameter_indexed_i32(query, 0)), gl.get_error())
    };
    let before = state();
    assert_eq!((before.0, before.1, before.4), ([13, 17], [76; 2], NO_ERROR));
    workload.run(&open(rig));
    assert_eq!(state(), before);
}

/// A pixel transfer has only one binding point, so a deleted buffer cannot stay there. Binding its name again would be
/// an error in a core profile, and would make a new buffer in the others.
fn a_deleted_objects_name_is_never_bound_again(rig: &Rig<Auto>) {
    let [first, second] = two_contexts(rig);
    let gl = &rig.raw;
    let workload = Workload::new(gl);
    let words = buffer(gl, &[0]);
    let renderbuffer = Picture::new(gl, Kind::Renderbuffer, Format::R8, [1; 3], 1);
    unsafe {
        call!(glBindBuffer(PIXEL_PACK_BUFFER, words));
        call!(glBindBuffer(PIXEL_UNPACK_BUFFER, words));
        call!(glBindRenderbuffer(RENDERBUFFER, renderbuffer.name));
    }
    second.bind();
    raw_gl::delete_buffer(gl, words);
    renderbuffer.delete(gl);
    first.bind();

    workload.run(&open(rig));
    unsafe {
        assert_eq!(gl.get_error(), NO_ERROR);
        assert_eq!(call!(glIsBuffer(words) -> u8), 0);
        assert_eq!(call!(glIsRenderbuffer(renderbuffer.name) -> u8), 0);
        for query in [PIXEL_PACK_BUFFER_BINDING, PIXEL_UNPACK_BUFFER_BINDING] {
            assert!([0, words].contains(&(gl.get_parameter_i32(query) as u32)));
        }
        // Only ES has to bind a renderbuffer to describe it.
        let expected = if rig.is_es() { 0 } else { renderbuffer.name };
        assert_eq!(gl.get_parameter_i32(RENDERBUFFER_BINDING) as u32, expected);
    }
}

/// A deleted buffer's name has been reused for a new buffer, which the app's next `glReadPixels` must not overwrite.
fn a_deleted_buffers_successor_is_not_bound_in_its_place(rig: &Rig<Auto>) {
    // Only outside the core profile may an app choose a name.
    let profile = if rig.is_es() { Profile::Es } else { Profile::Compatibility };
    let first = Plain::new(profile);
    let gl = &rig.raw;
    let workload = Workload::new(gl);
    let name = buffer(gl, &[0; 3]);
    unsafe { call!(glBindBuffer(PIXEL_PACK_BUFFER, name)) };
    let _second = Plain::sharing(profile, Some(&first));
    raw_gl::delete_buffer(gl, name);
    raw_gl::buffer_data(gl, name, &[0; 5]);
    first.bind();

    workload.run(&open(rig));
    unsafe {
        let is_empty = gl.get_parameter_i32(PIXEL_PACK_BUFFER_BINDING) == 0;
        assert!(is_empty || gl.get_buffer_parameter_i32(PIXEL_PACK_BUFFER, BUFFER_SIZE) == 12);
        assert_eq!(gl.get_error(), NO_ERROR);
    }
}

/// No texture unit is free, so cugl must use one of the app's and restore its binding.
fn an_app_may_fill_every_texture_unit(rig: &Rig<Auto>) {
    let _context = Plain::new(rig.profile);
    let gl = &rig.raw;
    let workload = Workload::new(gl);
    let flat = Picture::new(gl, Kind::Texture2d, Format::R32F, [1; 3], 1);
    let units = 0..unsafe { gl.get_parameter_i32(MAX_COMBINED_TEXTURE_IMAGE_UNITS) } as u32;
    let image_units = 0..unsafe { gl.get_parameter_i32(MAX_IMAGE_UNITS) } as u32;
    unsafe {
        let sampler = gl.create_sampler().ok();
        for unit in units.clone() {
            gl.active_texture(TEXTURE0 + unit);
            call!(glBindTexture(TEXTURE_2D, flat.name));
            gl.bind_sampler(unit, sampler);
        }
        for unit in image_units.clone() {
            call!(glBindImageTexture(unit, flat.name, 0, 0u8, 0, READ_ONLY, R32F));
        }
        workload.run(&open(rig));

        assert_eq!(gl.get_parameter_i32(ACTIVE_TEXTURE) as u32, TEXTURE0 + units.end - 1);
        for unit in units {
            gl.active_texture(TEXTURE0 + unit);
            assert_eq!(gl.get_parameter_i32(TEXTURE_BINDING_2D) as u32, flat.name);
            assert_eq!(gl.get_parameter_i32(TEXTURE_BINDING_CUBE_MAP), 0);
            assert_eq!(gl.get_parameter_sampler(SAMPLER_BINDING), sampler);
        }
        for unit in image_units {
            let found =
                [IMAGE_BINDING_NAME, IMAGE_BINDING_ACCESS].map(|it| gl.get_parameter_indexed_i32(it, unit) as u32);
            assert_eq!(found, [flat.name, READ_ONLY]);
        }
        assert_eq!(gl.get_error(), NO_ERROR);
    }
}

/// How many textures, buffers, samplers, and shaders or programs the current share group has.
fn count_objects(gl: &Context) -> [usize; 4] {
    let count =
        |exists: &dyn Fn(NonZeroU32) -> bool| (1..200).filter_map(NonZeroU32::new).filter(|&name| exists(name)).count();
    unsafe {
        [
            count(&|name| gl.is_texture(NativeTexture(name))),
            count(&|name| gl.is_buffer(NativeBuffer(name))),
            count(&|name| call!(glIsSampler(name.get()) -> u8) != 0),
            count(&|name| gl.is_shader(NativeShader(name)) || gl.is_program(NativeProgram(name))),
        ]
    }
}

/// A toolkit destroys a widget outside its drawing, when another context is current or none is.
fn what_is_dropped_with_no_context_is_released_later(rig: &Rig<Auto>) {
    let gl = &rig.raw;
    for drops_backend in [false, true] {
        let [first, second] = two_contexts(rig);
        let depths = Picture::stored_as(gl, DEPTH_COMPONENT32F, Kind::Texture2d, Format::R32F, [1; 3], 1);
        let color = Picture::mutable(gl, raw_gl::enums(Format::Rgba8), Kind::Texture2d, Format::Rgba8, [1; 3], 1);
        let survivor = open(rig);
        let mut words = survivor.share(unsafe { RawBuffer::<u32>::new(buffer(gl, &[1])) }).unwrap();
        let device = if drops_backend { open(rig) } else { survivor.clone() };
        // On ES, the backend keeps the objects that it reads depths with, so they are created before the count.
        survivor.share(Twin(depths.raw())).unwrap().map(ReadOnly).unwrap().unmap().unwrap();
        let mut before = count_objects(gl);
        // A separate backend has a marker object, which is deleted with it.
        before[3] -= usize::from(drops_backend);

        let mut twin = device.share(Twin(depths.raw())).unwrap();
        let texture = device.share(color.raw()).unwrap();
        twin.map(ReadOnly).unwrap().unmap().unwrap();
        assert_ne!(count_objects(gl), before);
        let complaints = logged(|| {
            let stranger = Plain::new(rig.profile);
            drop((twin, texture, device));
            // A backend of another share group leaves them alone.
            drop(open(rig));
            drop(stranger);

            second.bind();
            words.map(ReadOnly).unwrap().unmap().unwrap();
        });
        assert_eq!(complaints, [""; 0]);
        assert_eq!(count_objects(gl), before);
        // NVIDIA's driver refuses this for as long as CUDA has the texture registered.
        raw_gl::respecify(gl, color.name, RGBA8, [2, 2]);
        drop((words, survivor));
        drop(first);
    }
}

/// With no context, the writes cannot reach OpenGL. The next call reports that, and the object can be shared again.
fn a_resource_that_is_dropped_while_mapped_says_so(rig: &Rig<Auto>) {
    let context = Plain::new(rig.profile);
    let name = buffer(&rig.raw, &[1]);
    let device = open(rig);
    let share = || device.share(unsafe { RawBuffer::<u32>::new(name) });
    let mut words = share().unwrap();
    let mapped = words.map(ReadWrite).unwrap();
    drop(Plain::new(rig.profile));
    drop(mapped);
    drop(words);

    context.bind();
    assert_fails!(share(), Error::InvalidArgument { .. }, "dropped while it was mapped");
    let complaints = logged(|| assert_eq!(share().unwrap().map(ReadOnly).unwrap().view().to_vec().unwrap(), [1]));
    assert_eq!(complaints, [""; 0]);
}
