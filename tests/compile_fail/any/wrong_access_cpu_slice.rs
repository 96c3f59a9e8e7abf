use cugl::{Cpu, ImageView, ReadOnly, View, WriteDiscard};

fn write(mut view: View<'_, f32, ReadOnly, Cpu>, mut image: ImageView<'_, ReadOnly, Cpu>) {
    let _ = view.as_mut_slice();
    let _ = view.fill_with(|_| 0f32);
    let _ = image.as_mut_slice::<f32>();
    let _ = image.fill_with(|_| 0f32);
}

fn read(mut view: View<'_, f32, WriteDiscard, Cpu>, mut image: ImageView<'_, WriteDiscard, Cpu>) {
    let _ = view.as_slice();
    let _ = view.as_mut_slice();
    let _ = image.as_slice::<f32>();
    let _ = image.as_mut_slice::<f32>();
}

fn main() {}
