use cugl::backend::GlContext;
use cugl::resource::{Batch, Content, Shareable};
use cugl::{Backend, Cpu, ReadWrite, View};

fn backend(backend: impl Backend) {
    backend.hub();
}

fn context(gl: impl GlContext) {
    gl.open();
}

fn object(object: impl Shareable) {
    object.describe(&Default::default());
}

fn members(batch: impl Batch<Cpu>) {
    batch.members();
}

fn views_of_an_unmapped_batch(mut batch: impl Batch<Cpu>) {
    batch.views(Default::default());
}

fn view_from_nothing() {
    <[u8]>::view::<ReadWrite, Cpu>(Default::default());
}

fn whole_view_from_a_part(part: View<'_, u8, ReadWrite, Cpu>) {
    <[u8]>::view(part.lent);
}

fn main() {}
