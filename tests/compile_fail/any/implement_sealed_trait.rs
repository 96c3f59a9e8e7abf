use cugl::resource::{Batch, Content, Shareable};
use cugl::view::Access;
use cugl::{Backend, Cpu, MapFlags};

#[derive(Clone, Copy, Debug)]
struct Mine;

impl std::fmt::Display for Mine {
    fn fmt(&self, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Ok(())
    }
}

impl From<Mine> for MapFlags {
    fn from(_: Mine) -> Self {
        Self::None
    }
}

impl Access for Mine {}

impl Backend for Mine {}

impl Shareable for Mine {
    type Content = [u8];
}

impl Content for Mine {}

impl Batch<Cpu> for Mine {}

fn main() {}
