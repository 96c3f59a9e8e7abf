//! Checks that the last write wins, whether OpenGL or the backend made it.
//!
//! Unless cugl prevents it, NVIDIA's driver lets some writes overtake others. The driver stops doing so once a second
//! thread has called it, so each of these tests proves something only in a process of its own.

use cugl::{Auto, Backend, Cpu, Cuda, Format, ReadOnly, ReadWrite, Shared, Transport, WriteDiscard};
use glium::buffer::{Buffer, BufferMode, BufferType};
use glium::{GlObject, Texture2d};

use crate::contexts::{Gl, Profile};
use crate::raw_gl;
use crate::rig::{Contents, Rig};

on_every_backend!(
    what_gl_did_before_sharing_is_kept,
    a_buffers_writes_land_in_order,
    a_textures_writes_land_in_order,
    zeroing_never_erases_a_later_write,
);

/// Lengths in words, on both sides of 64 KiB, where the driver's order of writes changes.
const LENGTHS: [usize; 5] = [1, 1 << 10, 1 << 14, 1 << 15, 1 << 18];

type Words = Buffer<[u32]>;

/// Reads a buffer through a copy on the GPU, whose result can differ from a direct read's.
fn copied_on_the_gpu(rig: &Rig<impl Backend>, buffer: &Words) -> Vec<u32> {
    let copy = Words::empty_array(&rig.gl, BufferType::ArrayBuffer, buffer.len(), BufferMode::Default).unwrap();
    buffer.copy_to(&copy).unwrap();
    copy.contents()
}

/// Checks a buffer's contents by every way of reading it, starting with way number `first`.
#[track_caller]
fn expect<B: Backend>(rig: &Rig<B>, shared: &mut Shared<Words, B>, values: &[u32], first: usize, case: &str) {
    for way in (first..first + 3).map(|way| way % 3) {
        let found = match way {
            0 => shared.map(ReadOnly).unwrap().view().to_vec().unwrap(),
            1 => copied_on_the_gpu(rig, shared.gl()),
            _ => shared.gl().contents(),
        };
        assert!(found == values, "{case}, way {way}: starts with {}, not {}", found[0], values[0]);
    }
}

fn what_gl_did_before_sharing_is_kept(rig: &Rig<impl Backend>) {
    type History<'a> = &'a dyn Fn(&mut Words, &mut [u32]);
    let histories: [(&str, History); 4] = [
        ("untouched", &|_, _| {}),
        ("bound and written", &|buffer, values| {
            assert_eq!(raw_gl::read_buffer(&rig.raw, buffer.get_id(), 0..1), [1]);
            values[0] = 2;
            buffer.slice(..1).unwrap().write(&values[..1]);
        }),
        ("read through a map", &|buffer, _| assert_eq!(buffer.map_read()[0], 1)),
        ("written through a map", &|buffer, values| {
            values.fill(3);
            buffer.map().copy_from_slice(values);
        }),
    ];
    for (len, mode) in LENGTHS.into_iter().flat_map(|len| [(len, BufferMode::Default), (len, BufferMode::Dynamic)]) {
        for ((name, history), next) in histories.into_iter().flat_map(|history| (0..3).map(move |next| (history, next)))
        {
            let mut values = vec![1; rig.padding + len];
            let mut buffer = Words::new(&rig.gl, &values[..], BufferType::ArrayBuffer, mode).unwrap();
            history(&mut buffer, &mut values);
            let mut shared = rig.device.share(buffer).unwrap();
            if next == 1 {
                values.fill(4);
                shared.gl().write(&values);
            } else if next == 2 {
                values.push(0);
                shared.resize(values.len()).unwrap();
            }
            expect(rig, &mut shared, &values, 0, &format!("{len} words, {mode:?}, {name}, then step {next}"));
        }
    }
}

/// An app fills its buffers, and only then makes a backend. With `Profile::Compatibility` the context is its own.
fn early_writes(profile: Profile, open: fn(&Gl) -> Auto) {
    let (gl, values) = (Gl::new(profile), vec![7; 1 << 15]);
    let buffers = [(); 2].map(|()| {
        let buffer = Words::empty_array(&gl, BufferType::ArrayBuffer, values.len(), BufferMode::Default).unwrap();
        buffer.slice(..1).unwrap().write(&[1]);
        buffer.slice(..).unwrap().write(&values);
        buffer
    });
    let device = open(&gl);
    let [mut mapped, mut resized] = buffers.map(|buffer| device.share(buffer).unwrap());
    resized.resize(1 << 16).unwrap();
    for shared in [&mut mapped, &mut resized] {
        assert!(shared.map(ReadOnly).unwrap().view().to_vec().unwrap().starts_with(&values));
    }
}

macro_rules! early_writes {
    ($($(#[$attribute:meta])* $name:ident: $profile:ident, $open:expr;)+) => {$(
        #[test]
        $(#[$attribute])*
        fn $name() {
            early_writes(Profile::$profile, |gl| $open(gl).unwrap().into());
        }
    )+};
}

early_writes! {
    early_writes_reach_the_cpu: Compatibility, Cpu::new;
    #[ignore = "needs an NVIDIA GPU"] early_writes_reach_cuda_in_headless: Core, Cuda::new;
    #[ignore = "needs an NVIDIA GPU"] early_writes_reach_cuda_in_the_apps_context: Compatibility, Cuda::new;
    #[ignore = "needs an NVIDIA GPU"] early_writes_reach_a_copy: Compatibility,
        |gl| Cuda::builder().transport(Transport::Staged).build(gl);
}

/// OpenGL and the backend each write one word or the whole buffer, with three writes between checks.
fn a_buffers_writes_land_in_order(rig: &Rig<impl Backend>) {
    let mut rng = fastrand::Rng::with_seed(11);
    for len in LENGTHS.map(|len| rig.padding + len) {
        let mut shared = rig.device.buffer_zeroed::<u32>(len).unwrap();
        let mut values = vec![0; len];
        for round in 0..60 {
            for stamp in 3 * round + 1..=3 * round + 3 {
                let count = if rng.bool() { 1 } else { len };
                values[..count].fill(stamp);
                if rng.bool() {
                    shared.gl().slice(..count).unwrap().write(&values[..count]);
                } else if count == len {
                    shared.map(WriteDiscard).unwrap().view().fill(stamp).unwrap();
                } else {
                    let mut mapped = shared.map(ReadWrite).unwrap();
                    mapped.view().slice(..count).unwrap().fill(stamp).unwrap();
                    mapped.view().wrote(..count).unwrap();
                }
            }
            expect(rig, &mut shared, &values, round as usize, &format!("{len} words, round {round}"));
        }
    }
}

fn a_textures_writes_land_in_order(rig: &Rig<impl Backend>) {
    let corner = glium::Rect { left: 0, bottom: 0, width: 1, height: 1 };
    for side in [1, 128, 512] {
        let mut texture = rig.device.texture::<Texture2d>(Format::Rgba8, (side, side)).unwrap();
        for stamp in 1..=30 {
            let write_corner = |texture: &Texture2d| texture.write(corner, vec![vec![(255u8, 255, 255, 255)]]);
            let mut texels = vec![[stamp; 4]; (side * side) as usize];
            write_corner(texture.gl());
            texture.map(WriteDiscard).unwrap().view().copy_from_slice(&texels).unwrap();
            if stamp % 2 == 0 {
                write_corner(texture.gl());
                texels[0] = [255; 4];
            }
            assert!(texture.map(ReadOnly).unwrap().view().to_vec::<[u8; 4]>().unwrap() == texels, "{side} {stamp}");
        }
    }
}

fn zeroing_never_erases_a_later_write(rig: &Rig<impl Backend>) {
    let values = vec![7u8; 1 << 20];
    for _ in 0..10 {
        let mut buffer = rig.device.buffer_from_slice(&values).unwrap();
        assert!(buffer.gl().contents() == values);
        buffer.resize(2 << 20).unwrap();
        buffer.gl().slice(1 << 20..).unwrap().write(&values);
        assert!(buffer.map(ReadOnly).unwrap().view().to_vec().unwrap() == values.repeat(2));

        let mut texture = rig.device.texture::<Texture2d>(Format::R8, (1024, 1024)).unwrap();
        texture.map(WriteDiscard).unwrap().view().copy_from_slice(&values).unwrap();
        assert!(texture.map(ReadOnly).unwrap().view().to_vec::<u8>().unwrap() == values);
    }
}
