//! Times work on vectors and on images against the same work on as many bytes of plain numbers.

use anyhow::{Result, ensure};
use cugl::algorithms::min;
use cugl::resource::Kind;
use cugl::{Backend, Format};

use crate::results::{Results, Target};
use crate::rig::{Rig, gpu_time, random_word};
use crate::turns::alternate;

pub fn measure(rig: &Rig, results: &mut Results) -> Result<()> {
    let (cuda, stream) = (&rig.cuda, rig.cuda.stream());
    let numbers = Vec::from_iter((0..3 << 23).map(|index| f32::from_bits(random_word(index))));
    let (scalars, vectors) = (cuda.array_from_slice(&numbers)?, cuda.array_from_slice(numbers.as_chunks::<3>().0)?);
    let (mut least, mut corner) = (cuda.array(1)?, cuda.array(1)?);
    let mut of_scalars = || gpu_time(stream, 20, || Ok(min(&scalars, &mut least)?));
    let mut of_vectors = || gpu_time(stream, 20, || Ok(min(&vectors, &mut corner)?));
    results.speedup("vector_min_vs_scalar", alternate(7, [&mut of_scalars, &mut of_vectors])?, Target::None);
    ensure!(
        corner.view().to_vec()?[0].into_iter().reduce(f32::min) == Some(least.view().to_vec()?[0]),
        "wrong minimum"
    );

    let mut words = cuda.array::<[u8; 4]>(3840 * 2160)?;
    let mut image = cuda.image(Kind::Texture2d, Format::Rgba8, [3840, 2160, 1])?;
    let mut fill_array = || gpu_time(stream, 20, || Ok(words.view().fill([1, 2, 3, 4])?));
    let mut fill_image = || gpu_time(stream, 20, || Ok(image.view().fill([1u8, 2, 3, 4])?));
    results.speedup("image_fill_vs_array", alternate(7, [&mut fill_array, &mut fill_image])?, Target::None);
    ensure!(image.view().to_vec::<[u8; 4]>()? == words.view().to_vec()?, "wrong texels");
    Ok(())
}
