//! Checks region copies and comparisons against a naive triple loop.

use cugl::{Backend, Error, Format, HostBlock, ReadWrite, Region};
use fastrand::Rng;
use glium::texture::{UnsignedCubemap, UnsignedTexture2dArray, UnsignedTexture3d};

use crate::rig::{self, Rig};

on_every_backend!(buffer_copies_agree_with_the_loop, image_copies_agree_with_the_loop, bad_regions_are_refused);

const LEN: usize = 200;

/// A random region. It is often out of bounds, and its pitches may be 0, tight, padded or not multiples of each other.
fn random_region(rng: &mut Rng, extent: [usize; 3]) -> Region {
    let row_pitch = if rng.u8(..3) == 0 { 0 } else { extent[0] + rng.usize(..5) };
    let rows = extent[1] * if row_pitch == 0 { extent[0] } else { row_pitch };
    let slice_pitch = [0, rows, rows + row_pitch, rows + rng.usize(..7)][rng.usize(..4)];
    Region { origin: [rng.usize(..6), rng.usize(..4), rng.usize(..9)], extent, row_pitch, slice_pitch }
}

/// Each coordinate with its index, or `None` if one is not below `LEN`.
fn walk(region: Region) -> Option<Vec<([usize; 3], usize)>> {
    let Region { origin, extent, .. } = region;
    let row = if region.row_pitch == 0 { extent[0] } else { region.row_pitch };
    let slice = if region.slice_pitch == 0 { extent[1] * row } else { region.slice_pitch };
    let mut all = Vec::new();
    for z in 0..extent[2] {
        for y in 0..extent[1] {
            for x in 0..extent[0] {
                all.push(([x, y, z], origin[0] + x + (origin[1] + y) * row + (origin[2] + z) * slice));
            }
        }
    }
    all.iter().all(|&(_, index)| index < LEN).then_some(all)
}

fn naive_copy<T: Copy>(target: &[T], to: Region, source: &[T], from: Region) -> Option<Vec<T>> {
    let mut result = target.to_vec();
    walk(to)?.into_iter().zip(walk(from)?).for_each(|((_, to), (_, from))| result[to] = source[from]);
    Some(result)
}

fn buffer_copies_agree_with_the_loop(rig: &Rig<impl Backend>) {
    let mut rng = Rng::with_seed(2);
    let [source, blank] = [(); 2].map(|()| (0..LEN).map(|_| [rng.u8(..), rng.u8(..), rng.u8(..)]).collect::<Vec<_>>());
    let mut first = rig.device.buffer_from_slice(&source).unwrap();
    let mut second = rig.device.buffer_from_slice(&blank).unwrap();
    let mut mapped = rig.device.map([first.with(ReadWrite), second.with(ReadWrite)]).unwrap();
    let [from_view, mut to_view] = mapped.view();
    let mut refused = 0;
    for _ in 0..400 {
        let extent = [rng.usize(..7), rng.usize(..5), rng.usize(..4)];
        let to = random_region(&mut rng, extent);
        let from = random_region(&mut rng, extent);
        let expected = naive_copy(&blank, to, &source, from);
        refused += usize::from(expected.is_none());
        let check = |result: cugl::Result<()>, found: Vec<[u8; 3]>| {
            assert_eq!(result.is_ok(), expected.is_some(), "{result:?} {to:?} {from:?}");
            assert!(found == *expected.as_ref().unwrap_or(&blank), "{to:?} {from:?}");
        };

        let mut host = blank.clone();
        check(from_view.copy_region_to_slice(from, &mut host, to), host);
        to_view.copy_from_slice(&blank).unwrap();
        check(to_view.copy_region_from_slice(to, &source, from), to_view.to_vec().unwrap());
        to_view.copy_from_slice(&blank).unwrap();
        check(to_view.copy_region_from(to, &from_view, from), to_view.to_vec().unwrap());
    }
    assert!((1..200).contains(&refused));
}

fn image_copies_agree_with_the_loop(rig: &Rig<impl Backend>) {
    let device = &rig.device;
    let mut rng = Rng::with_seed(3);
    let mut texels = |len| (0..len).map(|_| [rng.u16(..), rng.u16(..)]).collect::<Vec<_>>();
    let (linear, picture) = (texels(LEN), texels(5 * 5 * 6));
    // One element in, so that the view is aligned for a channel but not for a texel.
    let mut buffer = device.buffer_zeroed::<u16>(2 * LEN + 1).unwrap();
    let mut volume = device.texture::<UnsignedTexture3d>(Format::Rg16Ui, (5, 5, 6)).unwrap();
    let mut array = device.texture::<UnsignedTexture2dArray>(Format::Rg16Ui, (5, 5, 6)).unwrap();
    let mut cube = device.texture::<UnsignedCubemap>(Format::Rg16Ui, 5).unwrap();
    let mut mapped = device
        .map((buffer.with(ReadWrite), volume.with(ReadWrite), array.with(ReadWrite), cube.with(ReadWrite)))
        .unwrap();
    let (view, volume, array, cube) = mapped.view();
    let mut view = view.slice(1..).unwrap().reinterpret::<[u16; 2]>().unwrap();

    for mut image in [volume, array, cube] {
        for _ in 0..60 {
            let extent = [rng.usize(..5), rng.usize(..5), rng.usize(..4)];
            let origin = extent.map(|side| rng.usize(..=5 - side));
            let region = random_region(&mut rng, extent);
            let inside = Region::new(origin, extent).with_pitches(5, 25);
            let at = origin.map(|start| start as u32);
            let (Some(written), Some(read)) =
                (naive_copy(&picture, inside, &linear, region), naive_copy(&linear, region, &picture, inside))
            else {
                assert_fails!(image.copy_region_from(at, &view, region), Error::OutOfBounds { .. });
                continue;
            };
            let context = format!("{image:?} {origin:?} {region:?}");

            view.copy_from_slice(&linear).unwrap();
            image.copy_from_slice(&picture).unwrap();
            image.copy_region_from(at, &view, region).unwrap();
            assert!(image.to_vec::<[u16; 2]>().unwrap() == written, "{context}");
            image.copy_from_slice(&picture).unwrap();
            image.copy_region_from_slice(at, &linear, region).unwrap();
            assert!(image.to_vec::<[u16; 2]>().unwrap() == written, "{context}");

            let mut host = linear.clone();
            image.copy_from_slice(&picture).unwrap();
            image.copy_region_to_slice(at, &mut host, region).unwrap();
            image.copy_region_to(at, &mut view, region).unwrap();
            assert!(host == read && view.to_vec().unwrap() == read, "{context}");
        }
    }
}

fn bad_regions_are_refused(rig: &Rig<impl Backend>) {
    let mut buffer = rig.device.buffer_zeroed::<u32>(8).unwrap();
    let mut mapped = buffer.map(ReadWrite).unwrap();
    let mut view = mapped.view();
    let square = Region::new([0; 3], [2, 2, 1]);
    assert_fails!(
        view.copy_region_from_slice(square, &[1; 8], Region::new([0; 3], [4, 1, 1])),
        Error::SizeMismatch { .. }
    );
    assert_fails!(view.copy_region_from_slice(square.with_pitches(1, 0), &[1; 8], square), Error::InvalidLayout { .. });
    assert_fails!(
        view.copy_region_from_slice(square.with_pitches(usize::MAX, 0), &[1; 8], square),
        Error::InvalidLayout { .. }
    );

    // A pitch that is never stepped over may be of any size.
    let row = Region::new([3, 0, 0], [2, 1, 1]);
    view.copy_region_from_slice(row.with_pitches(usize::MAX, 0), &[7, 8], row.at_origin()).unwrap();
    assert_eq!(view.to_vec().unwrap(), [0, 0, 0, 7, 8, 0, 0, 0]);
}

#[test]
fn comparisons_agree_with_the_loop() {
    let (device, mut rng) = (rig::cpu().device, Rng::with_seed(4));
    let mut outcomes = [0; 3];
    for round in 0..3000 {
        let mut sparse = || (0..LEN).map(|_| u8::from(rng.u8(..40) == 0)).collect::<Vec<_>>();
        let block = HostBlock::from_slice(&device, &sparse()).unwrap();
        let other = sparse();
        let extent = [rng.usize(..7), rng.usize(..5), rng.usize(..4)];
        let region = random_region(&mut rng, extent);
        let other_region = [region, region.at_origin(), random_region(&mut rng, extent)][round % 3];

        let expected = walk(region).zip(walk(other_region)).map(|(ours, theirs)| {
            ours.into_iter()
                .zip(theirs)
                .find(|&((_, ours), (_, theirs))| block[ours] != other[theirs])
                .map(|((at, _), _)| at)
        });
        assert_eq!(
            block.first_difference_in(region, &other, other_region).ok(),
            expected,
            "{region:?} {other_region:?}"
        );
        outcomes[expected.map_or(0, |difference| 1 + usize::from(difference.is_some()))] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 20), "{outcomes:?}");
}
