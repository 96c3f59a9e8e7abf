use cugl::{Cpu, ImageView, ReadOnly, ReadWrite, Region, View, WriteDiscard};

type Image<'m, A> = ImageView<'m, A, Cpu>;
type Buffer<'m, A> = View<'m, f32, A, Cpu>;

fn write(mut image: Image<ReadOnly>, other: Image<ReadWrite>, buffer: Buffer<ReadWrite>, region: Region) {
    let _ = image.copy_from_slice(&[0f32]);
    let _ = image.copy_region_from_slice([0; 3], &[0f32], region);
    let _ = image.copy_from(&buffer);
    let _ = image.copy_region_from([0; 3], &buffer, region);
    let _ = image.copy_from_image(&other);
}

fn read(image: Image<WriteDiscard>, mut other: Image<ReadWrite>, mut buffer: Buffer<ReadWrite>, region: Region) {
    let _ = image.to_vec::<f32>();
    let _ = image.copy_to_slice(&mut [0f32]);
    let _ = image.copy_region_to_slice([0; 3], &mut [0f32], region);
    let _ = image.copy_to(&mut buffer);
    let _ = image.copy_region_to([0; 3], &mut buffer, region);
    let _ = other.copy_from_image(&image);
}

fn the_other_side(mut image: Image<ReadWrite>, mut read_only: Buffer<ReadOnly>, discarded: Buffer<WriteDiscard>) {
    let _ = image.copy_to(&mut read_only);
    let _ = image.copy_from(&discarded);
}

fn main() {}
