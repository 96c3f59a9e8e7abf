use cugl::{Cpu, ReadOnly, ReadWrite, Region, View, WriteDiscard};

fn write(mut view: View<'_, f32, ReadOnly, Cpu>, other: View<'_, f32, ReadWrite, Cpu>, region: Region) {
    let _ = view.fill(0.0);
    let _ = view.copy_from_slice(&[0.0]);
    let _ = view.copy_region_from_slice(region, &[0.0], region);
    let _ = view.copy_from(&other);
    let _ = view.copy_region_from(region, &other, region);
}

fn read(view: View<'_, f32, WriteDiscard, Cpu>, mut other: View<'_, f32, ReadWrite, Cpu>, region: Region) {
    let _ = view.to_vec();
    let _ = view.copy_to_slice(&mut [0.0]);
    let _ = view.copy_region_to_slice(region, &mut [0.0], region);
    let _ = other.copy_from(&view);
    let _ = other.copy_region_from(region, &view, region);
}

fn main() {}
