use cugl::{Backend, Cpu};

cugl::include_kernels!("sunflower");

#[test]
fn every_seed_is_inside_the_unit_circle() -> cugl::Result<()> {
    let cpu = Cpu::without_gl()?;
    let kernels = Kernels::load(&cpu)?;
    let mut vertices = cpu.array::<Vertex>(100)?;

    kernels.place_seeds(100, &mut vertices.view(), 0.0)?;

    for vertex in vertices.view().to_vec()? {
        let [x, y] = vertex.position;
        let radius = x.hypot(y);
        assert!(radius > 0.0 && radius < 1.0, "{vertex:?}");
    }
    Ok(())
}
