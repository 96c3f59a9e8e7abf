//! Checks backends without glium, which share GL objects by raw name and do not own them.

use cugl::resource::Kind;
use cugl::{
    Backend, Error, Format, Headless, RawBuffer, RawContext, RawImage, ReadOnly, ReadWrite, Shared, WriteDiscard,
};
use glow::HasContext;

use crate::raw_gl::{self, Picture};
use crate::rig::{Rig, logged};

on_every_backend!(
    each_bad_name_has_its_own_error,
    a_buffer_follows_its_owner,
    a_texture_follows_its_owner,
    the_error_names_the_context_that_is_needed,
);

fn share_buffer<B: Backend>(device: &B, name: u32) -> cugl::Result<Shared<RawBuffer<u32>, B>> {
    // SAFETY: these tests leave a buffer alone while it is mapped, and reshare it after giving it storage.
    device.share(unsafe { RawBuffer::new(name) })
}

fn share_texture<B: Backend>(device: &B, name: u32) -> cugl::Result<Shared<RawImage, B>> {
    // SAFETY: as above.
    device.share(unsafe { RawImage::texture(name) })
}

/// A name is 0, deleted, without storage or shared twice.
fn each_bad_name_has_its_own_error(rig: &Rig<impl Backend>) {
    let (gl, device) = (&rig.raw, &rig.without_glium());
    assert_fails!(share_buffer(device, 0), Error::ZeroName);
    assert_fails!(share_texture(device, 0), Error::ZeroName);
    assert_fails!(share_texture(device, 4321), Error::NoSuchObject { .. }, "texture 4321");
    assert_fails!(device.buffer_zeroed::<u8>(1), Error::NeedsGlium);

    let name = raw_gl::buffer(gl);
    assert_fails!(share_buffer(device, name), Error::NoStorage { kind: Kind::Buffer, .. });
    raw_gl::buffer_data(gl, name, &[1, 2, 3]);
    // SAFETY: it is never mapped.
    let words = unsafe { RawBuffer::<u64>::new(name) };
    assert_fails!(device.share(words), Error::InvalidLayout { .. }, "12 bytes", "size 8");
    let mut shared = share_buffer(device, name).unwrap();
    assert_fails!(share_buffer(device, name), Error::AlreadyShared { .. });
    shared.unregister().unwrap();
    let successor = share_buffer(device, name).unwrap();
    assert_fails!(shared.reshare(), Error::AlreadyShared { .. });
    drop(shared);
    assert_eq!(device.resources(), [successor.info()]);
    let mut shared = successor;
    raw_gl::delete_buffer(gl, name);
    assert_fails!(shared.map(ReadOnly), Error::NoSuchObject { .. }, "deleted");
    assert_fails!(shared.reshare(), Error::NoSuchObject { .. });
    assert_fails!(share_buffer(device, name), Error::NoSuchObject { .. });

    let texture = raw_gl::texture(gl, Kind::Texture2d);
    assert_fails!(share_texture(device, texture), Error::NoStorage { kind: Kind::Texture2d, .. });
    let renderbuffer = Picture::new(gl, Kind::Renderbuffer, Format::R8, [0, 0, 1], 1);
    assert_fails!(device.share(renderbuffer.raw()), Error::NoStorage { kind: Kind::Renderbuffer, .. });
}

/// The owner gives a shared name new storage.
fn a_buffer_follows_its_owner(rig: &Rig<impl Backend>) {
    let (gl, name) = (&rig.raw, raw_gl::buffer(&rig.raw));
    raw_gl::buffer_data(gl, name, &[1, 2]);
    let mut shared = share_buffer(&rig.without_glium(), name).unwrap();
    let id = shared.id();
    assert_eq!(shared.map(ReadOnly).unwrap().view().to_vec().unwrap(), [1, 2]);

    raw_gl::buffer_data(gl, name, &[3, 4, 5]);
    assert_fails!(shared.map(ReadOnly), Error::StorageChanged { .. }, "8 bytes", "12 bytes", "reshare");
    shared.reshare().unwrap();
    shared.map(ReadWrite).unwrap().view().slice(2..).unwrap().fill(9).unwrap();
    assert_eq!((shared.id(), shared.len(), shared.gl().name()), (id, 3, name));
    shared.unregister().unwrap();
    assert_eq!(raw_gl::read_buffer(gl, name, 0..3), [3, 4, 9]);
}

fn a_texture_follows_its_owner(rig: &Rig<impl Backend>) {
    let gl = &rig.raw;
    // SAFETY: the context is current.
    let name = unsafe { gl.create_texture() }.unwrap().0.get();
    raw_gl::respecify(gl, name, glow::RGBA8, [2, 2]);
    let mut shared = share_texture(&rig.without_glium(), name).unwrap();

    shared.unregister().unwrap();
    raw_gl::respecify(gl, name, glow::RGBA, [3, 1]);
    assert_fails!(shared.map(ReadOnly), Error::Unregistered { .. }, "reshare");
    shared.reshare().unwrap();
    shared.map(WriteDiscard).unwrap().view().copy_from_slice(&[[5u8; 4]; 3]).unwrap();
    assert_eq!(Picture { name, kind: Kind::Texture2d, format: Format::Rgba8, size: [3, 1, 1] }.read(gl, 0), [5; 12]);

    // An owner that does not unregister is refused by OpenGL if CUDA holds the texture, and otherwise by the next map.
    raw_gl::with_texture(gl, Kind::Texture2d, name, |target| {
        let nothing = glow::PixelUnpackData::Slice(None);
        // SAFETY: the context is current.
        let error = unsafe {
            gl.tex_image_2d(target, 0, glow::RGBA8 as i32, 4, 4, 0, glow::RGBA, glow::UNSIGNED_BYTE, nothing);
            gl.get_error()
        };
        assert_eq!(error, if rig.copies { glow::NO_ERROR } else { glow::INVALID_OPERATION });
    });
    if rig.copies {
        assert_fails!(shared.map(ReadOnly), Error::StorageChanged { .. }, "3 x 1", "4 x 4");
    } else {
        assert_eq!(shared.map(ReadOnly).unwrap().view().size(), [3, 1, 1]);
    }
}

/// Another context is current, or none is, and cugl cannot make a raw context current itself.
fn the_error_names_the_context_that_is_needed(rig: &Rig<impl Backend>) {
    let name = raw_gl::buffer(&rig.raw);
    raw_gl::buffer_data(&rig.raw, name, &[1]);
    let mut shared = share_buffer(&rig.without_glium(), name).unwrap();
    let mut mapped = shared.map(ReadWrite).unwrap();
    mapped.view().fill(2).unwrap();

    let second = Headless::new().unwrap();
    assert_fails!(mapped.unmap(), Error::WrongContext { current: 1.., .. }, "needs OpenGL context 0x");
    drop(second);
    assert_fails!(shared.map(ReadOnly), Error::WrongContext { current: 0, .. });
    // SAFETY: it fails before it uses the loader.
    assert_fails!(unsafe { RawContext::new(crate::contexts::address) }, Error::NoContext);

    rig.make_current();
    assert_eq!(raw_gl::read_buffer(&rig.raw, shared.gl().name(), 0..1), [2]);
    let _third = Headless::new().unwrap();
    assert_eq!(logged(|| drop(shared)), [""; 0]);
    // That drop could not unregister the resource, so this call does.
    drop(rig.without_glium());
}
