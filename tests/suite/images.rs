//! Checks glium's textures and renderbuffers: row order, mip levels, layers and resizing.

use cugl::resource::{Kind, Resizable, Texels};
use cugl::{Backend, Error, Format, MapFlags, ReadOnly, ReadWrite, Region, Shared, WriteDiscard};
use glium::framebuffer::{RenderBuffer, SimpleFrameBuffer};
use glium::texture::{Cubemap, MipmapsOption, Texture2dArray, Texture3d, UnsignedTexture2d};
use glium::{Rect, Surface, Texture2d};

use crate::raw_gl::Picture;
use crate::rig::{self, Rig};

on_every_backend!(
    row_zero_is_the_bottom_of_what_gl_renders,
    gliums_default_texture_is_shared_with_its_mipmaps,
    misuse_of_an_image_is_an_error,
    images_copy_to_each_other,
    every_kind_resizes,
    a_resize_keeps_whether_writes_regenerate_mipmaps,
    the_view_follows_a_hundred_resizes,
);

fn row_zero_is_the_bottom_of_what_gl_renders(rig: &Rig<impl Backend>) {
    let mut target = rig.device.texture::<RenderBuffer>(Format::R8, (2, 2)).unwrap();
    let bottom_row = Rect { left: 0, bottom: 0, width: 2, height: 1 };
    SimpleFrameBuffer::new(&rig.gl, target.gl()).unwrap().clear(
        Some(&bottom_row),
        Some((1.0, 0.0, 0.0, 0.0)),
        false,
        None,
        None,
    );
    assert_eq!(target.map(ReadOnly).unwrap().view().to_vec::<u8>().unwrap(), [255, 255, 0, 0]);
}

fn gliums_default_texture_is_shared_with_its_mipmaps(rig: &Rig<impl Backend>) {
    let texture = Texture2d::new(&rig.gl, vec![vec![(8u8, 16u8, 32u8); 4]; 2]).unwrap();
    // Only on ES does glium store three channels as three.
    let texture = match rig.is_es() {
        true => Texture2d::new(&rig.gl, vec![vec![(8u8, 16u8, 32u8, 255u8); 4]; 2]).unwrap(),
        false => texture,
    };
    let mut shared = rig.device.share(texture).unwrap();
    let mut mapped = shared.map(ReadWrite).unwrap();
    assert_eq!(mapped.view().level(2).unwrap().to_vec::<[u8; 4]>().unwrap(), [[8, 16, 32, 255]]);
    mapped.view().copy_from_slice(&[[1u8, 2, 3, 4]; 8]).unwrap();
    mapped.unmap().unwrap();
    assert_eq!(shared.gl().read::<Vec<Vec<(u8, u8, u8, u8)>>>(), [[(1, 2, 3, 4); 4]; 2]);

    for (size, levels) in [((0, 0), 1), ((16, 3), 5)] {
        shared.resize(size).unwrap();
        assert_eq!((shared.gl().get_mipmap_levels(), shared.map(ReadOnly).unwrap().view().levels()), (levels, levels));
    }
}

fn misuse_of_an_image_is_an_error(rig: &Rig<impl Backend>) {
    let device = &rig.device;
    assert_fails!(device.texture::<Texture2d>(Format::R32Ui, (1, 1)), Error::TypeMismatch { .. }, "R32UI");
    assert_fails!(
        device.texture::<Texture2d>(Format::R8, (1, u32::MAX)),
        Error::TooLarge { .. },
        "height of 4294967295"
    );
    assert_fails!(device.texture_with_levels::<Texture2d>(Format::R8, (1, 1), 0), Error::InvalidArgument { .. });

    let mut volume = device.texture_with_levels::<Texture3d>(Format::Rg32F, (2, 2, 2), 2).unwrap();
    assert_fails!(volume.resize((1 << 20, 1, 1)), Error::TooLarge { .. });
    let mut mapped = volume.map(MapFlags::None).unwrap();
    assert_fails!(mapped.view().to_vec::<[u32; 2]>(), Error::TypeMismatch { .. }, "RG32F", "`[f32; 2]`", "[u32; 2]");
    assert_fails!(mapped.view().copy_from_slice(&[0f32; 16]), Error::TypeMismatch { .. });
    assert_fails!(
        mapped.view().copy_from_slice(&[[0f32; 2]; 7]),
        Error::SizeMismatch { expected: [8, 1, 1], found: [7, 1, 1], .. }
    );
    assert_fails!(mapped.view().level(2), Error::OutOfBounds { .. }, "levels");
    assert_fails!(mapped.view().layer(u32::MAX), Error::OutOfBounds { .. }, "layers");
    assert_fails!(mapped.view().layer(1).unwrap().level(1), Error::OutOfBounds { .. }, "layers");
    let row = Region::new([0; 3], [2, 1, 1]);
    assert_fails!(
        mapped.view().copy_region_from_slice([1, 0, 0], &[[0f32; 2]; 2], row),
        Error::OutOfBounds { .. },
        "columns 1..3"
    );
    drop(mapped);
    assert_fails!(
        volume.map(MapFlags::ReadOnly).unwrap().view().copy_from_slice(&[[0f32; 2]; 8]),
        Error::Access { .. }
    );
    assert_fails!(volume.map(MapFlags::WriteDiscard).unwrap().view().to_vec::<[f32; 2]>(), Error::Access { .. });
}

fn images_copy_to_each_other(rig: &Rig<impl Backend>) {
    let device = &rig.device;
    let mut cube = device.texture::<Cubemap>(Format::R8, 2).unwrap();
    let mut array = device.texture::<Texture2dArray>(Format::R8, (2, 2, 6)).unwrap();
    let mut flat = device.texture::<Texture2d>(Format::R8, (2, 2)).unwrap();
    let mut wider = device.texture::<Texture2d>(Format::R16, (2, 2)).unwrap();
    let mut mapped =
        device.map((cube.with(ReadWrite), array.with(ReadWrite), flat.with(ReadWrite), wider.with(ReadWrite))).unwrap();
    let (mut cube, mut array, mut flat, mut wider) = mapped.view();

    cube.copy_from_slice(&(0..24).collect::<Vec<u8>>()).unwrap();
    array.copy_from_image(&cube).unwrap();
    assert_fails!(flat.copy_from_image(&array), Error::SizeMismatch { .. });
    assert_fails!(wider.copy_from_image(&flat), Error::TypeMismatch { .. }, "R16", "R8");
    flat.copy_from_image(&array.layer(4).unwrap()).unwrap();
    assert_eq!(flat.to_vec::<u8>().unwrap(), [16, 17, 18, 19]);
}

/// Resizes an R8 image, and checks each level of it through OpenGL.
fn check_resize<G: Resizable<Content = Texels>, B: Backend>(
    rig: &Rig<B>,
    mut image: Shared<G, B>,
    sizes: [G::Size; 4],
) {
    let picture = |image: &Shared<G, B>| Picture {
        name: image.info().name,
        kind: image.info().kind,
        format: Format::R8,
        size: image.size(),
    };
    let coordinates = |[width, height, depth]: [u32; 3]| {
        (0..width * height * depth).map(move |at| [at % width, at / width % height, at / width / height])
    };
    let shade = |[x, y, z]: [u32; 3]| (1 + x + 6 * y + 36 * z) as u8;
    for size in sizes {
        let mut mapped = image.map(WriteDiscard).unwrap();
        let mut before = Vec::new();
        for level in 0..mapped.view().levels() {
            let mut view = mapped.view().level(level).unwrap();
            view.copy_from_slice(&coordinates(view.size()).map(shade).collect::<Vec<_>>()).unwrap();
            before.push(view.size());
        }
        drop(mapped);

        image.resize(size).unwrap();
        let levels = if image.size().contains(&0) { 0 } else { image.map(ReadOnly).unwrap().view().levels() };
        for level in 0..levels {
            let old = before.get(level as usize).unwrap_or(&[0; 3]);
            let kept = |at: [u32; 3]| if (0..3).all(|axis| at[axis] < old[axis]) { shade(at) } else { 0 };
            let expected: Vec<_> = coordinates(picture(&image).size_at(level)).map(kept).collect();
            assert_eq!(picture(&image).read(&rig.raw, level), expected, "{:?} level {level}", picture(&image));
        }
    }
}

fn every_kind_resizes(rig: &Rig<impl Backend>) {
    let device = &rig.device;
    let flat = [(5, 2), (2, 6), (0, 3), (1, 1)];
    let deep = [(5, 2, 4), (2, 6, 1), (2, 2, 0), (1, 1, 2)];
    check_resize(rig, device.texture_with_levels::<Texture2d>(Format::R8, (3, 3), u32::MAX).unwrap(), flat);
    check_resize(rig, device.texture::<RenderBuffer>(Format::R8, (3, 3)).unwrap(), flat);
    check_resize(rig, device.texture_with_levels::<Texture2dArray>(Format::R8, (3, 3, 2), 2).unwrap(), deep);
    check_resize(rig, device.texture_with_levels::<Texture3d>(Format::R8, (3, 3, 2), 2).unwrap(), deep);
    check_resize(rig, device.texture_with_levels::<Cubemap>(Format::R8, 3, 2).unwrap(), [5, 2, 0, 1]);

    let mut integers = device.texture::<UnsignedTexture2d>(Format::R32Ui, (1, 1)).unwrap();
    integers.map(WriteDiscard).unwrap().view().copy_from_slice(&[7u32]).unwrap();
    integers.resize((2, 1)).unwrap();
    assert_eq!(integers.map(ReadOnly).unwrap().view().to_vec::<u32>().unwrap(), [7, 0]);
    integers.resize_discard((1, 2)).unwrap();
    assert_eq!(integers.map(ReadOnly).unwrap().view().to_vec::<u32>().unwrap(), [0, 0]);
}

/// A window is resized again and again, and minimised to 0 x 0.
fn the_view_follows_a_hundred_resizes(rig: &Rig<impl Backend>) {
    let mut rng = fastrand::Rng::with_seed(6);
    let mut screen = rig.device.texture::<Texture2d>(Format::Rgba8, (0, 0)).unwrap();
    for round in 0..100u8 {
        let (width, height) = if round % 10 == 0 { (0, 0) } else { (rng.u32(1..200), rng.u32(1..200)) };
        screen.resize_discard((width, height)).unwrap();
        let texels = vec![[round; 4]; (width * height) as usize];
        let mut mapped = screen.map(WriteDiscard).unwrap();
        assert_eq!((mapped.view().size(), mapped.view().is_empty()), ([width, height, 1], width == 0));
        mapped.view().copy_from_slice(&texels).unwrap();
        mapped.unmap().unwrap();
        assert_eq!((screen.gl().dimensions(), screen.info().kind), ((width, height), Kind::Texture2d));
        if width > 0 {
            assert!(*screen.gl().read::<glium::texture::RawImage2d<u8>>().data == *texels.as_flattened());
        }
    }
}

fn a_resize_keeps_whether_writes_regenerate_mipmaps(rig: &Rig<impl Backend>) {
    for (option, regenerated) in
        [(MipmapsOption::AutoGeneratedMipmaps, [200; 4]), (MipmapsOption::EmptyMipmaps, [0; 4])]
    {
        // On ES glium gives empty mipmaps no storage.
        if rig.is_es() && option == MipmapsOption::EmptyMipmaps {
            continue;
        }
        let mut shared = rig
            .device
            .share(Texture2d::with_mipmaps(&rig.gl, vec![vec![(0u8, 0u8, 0u8, 0u8); 2]; 2], option).unwrap())
            .unwrap();
        shared.map(ReadWrite).unwrap().view().level(1).unwrap().copy_from_slice(&[[7u8; 4]]).unwrap();
        shared.resize((3, 3)).unwrap();
        assert_eq!(shared.map(ReadOnly).unwrap().view().level(1).unwrap().to_vec::<[u8; 4]>().unwrap(), [[7; 4]]);
        [(0, 0), (3, 3)].into_iter().for_each(|size| shared.resize(size).unwrap());
        shared
            .gl()
            .write(Rect { left: 0, bottom: 0, width: 3, height: 3 }, vec![vec![(200u8, 200u8, 200u8, 200u8); 3]; 3]);
        assert_eq!(shared.map(ReadOnly).unwrap().view().level(1).unwrap().to_vec::<[u8; 4]>().unwrap(), [regenerated]);
    }
}

/// Run this only on a software renderer. If the check were broken, it would create an object that can harm a GPU.
#[test]
#[ignore = "needs OpenGL in software"]
fn software_gl_an_image_of_4_gib_is_refused_before_it_is_made() {
    let Rig { device, gl, .. } = rig::cpu();
    let renderer = glium::backend::Facade::get_context(&gl).get_opengl_renderer_string();
    assert!(renderer.contains("llvmpipe"), "this test must not run on {renderer}");
    assert_fails!(
        device.texture::<Texture2d>(Format::Rgba32F, (16384, 16384)),
        Error::TooLarge { asked: 0x1_0000_0000, .. }
    );
    let mut small = device.texture::<Texture2dArray>(Format::Rgba32F, (1, 1, 1)).unwrap();
    assert_fails!(small.resize((8192, 8192, 5)), Error::TooLarge { limit: 0xffff_ffff, .. });
}

#[test]
fn cpu_images_are_slices() {
    let mut cube = rig::cpu().device.texture_with_levels::<Cubemap>(Format::R16, 4, 2).unwrap();
    let mut mapped = cube.map(ReadWrite).unwrap();
    let mut level = mapped.view().level(1).unwrap();
    level.fill_with(|[x, y, z]| (x + 10 * y + 100 * z) as u16).unwrap();
    assert_fails!(level.as_slice::<u32>(), Error::TypeMismatch { .. });
    let mut face = level.layer(5).unwrap();
    face.as_mut_slice::<u16>().unwrap()[0] = 1;
    assert_eq!(face.to_vec::<u16>().unwrap(), [1, 501, 510, 511]);
    assert_eq!(mapped.view().as_slice::<u16>().unwrap(), [0; 96]);
}
