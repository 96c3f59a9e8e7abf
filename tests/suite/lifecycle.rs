//! Tries to break the map and unmap state machine from safe code, with forgotten guards, drop orders, panics and other
//! contexts.

use std::any::Any;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};

use cugl::{Backend, Error, Format, Headless, ReadOnly, ReadWrite, WriteDiscard};
use glium::buffer::{Buffer, BufferMode, BufferType};
use glium::framebuffer::RenderBuffer;
use glium::{GlObject, Texture2d, texture::UncompressedFloatFormat};

use crate::rig::{Contents, Rig, logged};

on_every_backend!(
    a_resource_recovers_from_a_forgotten_guard,
    things_drop_in_any_order,
    a_panic_unwinds_through_a_mapping,
    another_context_may_be_current,
    objects_of_another_context_are_refused,
    swapped_guards_and_resources_keep_their_own_state,
);

fn a_resource_recovers_from_a_forgotten_guard(rig: &Rig<impl Backend>) {
    let forgotten = || {
        let [mut first, mut second] = [(); 2].map(|()| rig.device.buffer_zeroed::<u32>(1).unwrap());
        let mut mapped = rig.device.map((first.with(WriteDiscard), second.with(ReadOnly))).unwrap();
        mapped.view().0.fill(7).unwrap();
        mem::forget(mapped);
        assert!(first.info().mapped);
        first
    };
    let complaints = logged(|| {
        assert_eq!(forgotten().gl().contents(), [7]);
        assert_eq!(forgotten().into_gl().contents(), [7]);
        assert_eq!(forgotten().map(ReadOnly).unwrap().view().to_vec().unwrap(), [7]);
        let mut resized = forgotten();
        resized.resize(2).unwrap();
        assert_eq!(resized.gl().contents(), [7, 0]);
        drop(forgotten());
    });
    assert_eq!(complaints, [""; 0]);
    assert!(rig.device.resources().is_empty());
}

/// Drops the context, the backend and its resources in every order, while one resource is still mapped.
fn things_drop_in_any_order(rig: &Rig<impl Backend>) {
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let gl = Headless::new().unwrap();
        let device = (rig.open)(&gl);
        let mut resources =
            (device.buffer_from_slice(&[1u8]).unwrap(), device.texture::<Texture2d>(Format::R8, (1, 1)).unwrap());
        mem::forget(resources.1.map(ReadWrite).unwrap());
        let mut things: [Option<Box<dyn Any>>; 3] =
            [Some(Box::new(gl)), Some(Box::new(device)), Some(Box::new(resources))];
        assert_eq!(logged(|| order.into_iter().for_each(|index| things[index] = None)), [""; 0]);
    }
    let mut orphan = (rig.open)(&Headless::new().unwrap()).buffer_from_slice(&[1u8]).unwrap();
    orphan.resize(2).unwrap();
    assert_eq!(orphan.map(ReadOnly).unwrap().view().to_vec().unwrap(), [1, 0]);
}

/// The guard unmaps as it is dropped.
fn a_panic_unwinds_through_a_mapping(rig: &Rig<impl Backend>) {
    let mut buffer = rig.device.buffer_zeroed::<u32>(1).unwrap();
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        let mut mapped = buffer.map(ReadWrite).unwrap();
        mapped.view().fill(3).unwrap();
        std::panic::resume_unwind(Box::new(()));
    }));
    assert!(outcome.is_err() && !buffer.info().mapped);
    assert_eq!(buffer.gl().contents(), [3]);
}

/// cugl makes a glium context current by itself.
fn another_context_may_be_current(rig: &Rig<impl Backend>) {
    let mut buffer = rig.device.buffer_from_slice(&[1f32]).unwrap();
    let complaints = logged(|| {
        let second = Headless::new().unwrap();
        let mut mapped = buffer.map(ReadWrite).unwrap();
        glium::backend::Facade::get_context(&second).flush();
        cugl::double_exponent(mapped.view()).unwrap();
        mapped.unmap().unwrap();

        // Dropping a context leaves none current.
        drop(second);
        cugl::double_exponent(buffer.map(ReadWrite).unwrap().view()).unwrap();
        assert_eq!(buffer.gl().contents(), [4.0]);
        let _third = Headless::new().unwrap();
        drop(buffer);
    });
    assert_eq!(complaints, [""; 0]);
}

fn objects_of_another_context_are_refused(rig: &Rig<impl Backend>) {
    let other = Headless::new().unwrap();
    let ours = Texture2d::empty(&rig.gl, 8, 8).unwrap();
    let theirs = Texture2d::empty(&other, 1, 1).unwrap();
    assert_eq!(ours.get_id(), theirs.get_id());
    assert_fails!(rig.device.share(theirs), Error::ForeignObject { .. });
    let buffer = Buffer::new(&other, &[1u8][..], BufferType::ArrayBuffer, BufferMode::Default).unwrap();
    assert_fails!(rig.device.share(buffer), Error::ForeignObject { .. });
    assert_fails!(
        rig.device.share(RenderBuffer::new(&other, UncompressedFloatFormat::U8, 1, 1).unwrap()),
        Error::ForeignObject { .. }
    );
    assert_eq!(rig.device.share(ours).unwrap().size(), [8, 8, 1]);
}

fn swapped_guards_and_resources_keep_their_own_state(rig: &Rig<impl Backend>) {
    let other = (rig.open)(&rig.gl);
    let mut short = rig.device.buffer_zeroed::<u8>(1).unwrap();
    let mut long = other.buffer_zeroed::<u8>(3).unwrap();
    let mut first = short.map(ReadWrite).unwrap();
    let mut second = long.map(ReadWrite).unwrap();
    mem::swap(&mut first, &mut second);
    first.view().fill(3).unwrap();
    first.unmap().unwrap();
    second.view().fill(1).unwrap();
    mem::forget(second);
    mem::swap(&mut short, &mut long);
    assert_eq!([short.gl().contents(), long.gl().contents()].concat(), [3, 3, 3, 1]);
}
