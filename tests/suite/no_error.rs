//! Checks cugl in no-error contexts, in which an invalid GL call is undefined behaviour instead of an error.
//!
//! For that reason, these tests run only on Mesa's software renderer.

#![allow(clippy::undocumented_unsafe_blocks)]

use cugl::resource::Kind;
use cugl::{Backend, Cpu, Format, RawContext, ReadOnly, ReadWrite, Twin};
use glow::*;

use crate::contexts::{Plain, Profile, address};
use crate::raw_gl::{self, Picture, TARGETS};

fn open(profile: Profile) -> (Plain, Context, Cpu) {
    let context = Plain::without_errors(profile);
    let gl = unsafe { Context::from_loader_function_cstr(address) };
    assert_ne!(unsafe { gl.get_parameter_i32(CONTEXT_FLAGS) } & 8, 0, "this is not a no-error context");
    let device = Cpu::new(&unsafe { RawContext::new(address) }.unwrap()).unwrap();
    (context, gl, device)
}

/// On ES, cugl normally finds a texture's target by binding it and checking for an error.
#[test]
fn each_target_is_found_and_the_apps_bindings_stay() {
    for profile in [Profile::Es, Profile::Core, Profile::Compatibility] {
        let (_context, gl, device) = open(profile);
        let rng = &mut fastrand::Rng::with_seed(3);
        let kinds = [Kind::Texture2d, Kind::Texture2dArray, Kind::Texture3d, Kind::Cubemap];
        let bystanders = kinds.map(|kind| raw_gl::texture(&gl, kind));
        for (kind, name) in kinds.into_iter().zip(bystanders) {
            unsafe { call!(glBindTexture(raw_gl::targets(kind).0, name)) };
        }
        for (kind, size, _) in TARGETS.into_iter().filter(|(kind, ..)| kinds.contains(kind)) {
            // The mutable texture has one level and the default filters, so it is incomplete.
            let immutable = Picture::new(&gl, kind, Format::Rgba8, size, 1);
            let mutable = Picture::mutable(&gl, (RGBA, RGBA, UNSIGNED_BYTE), kind, Format::Rgba8, size, 1);
            for picture in [immutable, mutable] {
                let [old, new] = [(); 2].map(|()| raw_gl::noise(rng, Format::Rgba8, picture.bytes_at(0)));
                picture.write(&gl, 0, &old);
                let mut shared = device.share(picture.raw()).unwrap();
                let mut mapped = shared.map(ReadWrite).unwrap();
                assert_eq!(mapped.view().to_vec::<[u8; 4]>().unwrap().concat(), old, "{picture:?} in {profile:?}");
                mapped.view().copy_from_slice::<[u8; 4]>(bytemuck::cast_slice(&new)).unwrap();
                mapped.unmap().unwrap();
                assert_eq!(picture.read(&gl, 0), new, "{picture:?} in {profile:?}");
                drop(shared);

                let mut twin = device.share(Twin(picture.raw())).unwrap();
                assert_eq!(twin.map(ReadOnly).unwrap().view().to_vec::<[u8; 4]>().unwrap().concat(), new);
            }
        }
        assert_eq!(kinds.map(|kind| unsafe { gl.get_parameter_i32(raw_gl::targets(kind).1) } as u32), bystanders);
    }
}

/// In other contexts, cugl detects conditional rendering by beginning a query and checking for an error.
#[test]
fn a_twin_leaves_the_apps_query_running() {
    let (_context, gl, device) = open(Profile::Es);
    let picture = Picture::stored_as(&gl, RGB8, Kind::Texture2d, Format::Rgba8, [1; 3], 1);
    let mut twin = device.share(Twin(picture.raw())).unwrap();
    unsafe {
        let query = gl.create_query().unwrap();
        gl.begin_query(ANY_SAMPLES_PASSED, query);
        twin.map(ReadWrite).unwrap().view().copy_from_slice(&[[1u8, 2, 3, 255]]).unwrap();
        let mut running = 0u32;
        call!(glGetQueryiv(ANY_SAMPLES_PASSED, CURRENT_QUERY, &raw mut running));
        assert_eq!(running, query.0.get());
    }
    assert_eq!(picture.read(&gl, 0), [1, 2, 3, 255]);
}
