//! An image as a kernel's surface or texture.

use crate::cuda::Stream;
use crate::error::{Error, Result};
use crate::types::access::Access;
use crate::types::format::Format;
use crate::types::launch::ArgumentTarget;
use crate::types::object::Kind;
use crate::types::sampling::{Addressing, Filter, Sampling};
use crate::view::ImageView;

pub(crate) fn check_sampling(sampling: Sampling, format: Format) -> Result<()> {
    if sampling.gives_integers(format) && [Some(sampling.filter), sampling.mipmaps].contains(&Some(Filter::Linear)) {
        return Err(Error::invalid(format!("{format} cannot be filtered as integers"), "use Filter::Nearest"));
    }
    if sampling.has_mipmaps() && !sampling.normalized {
        return Err(Error::invalid("CUDA samples mipmaps only at normalised coordinates", "set `normalized`"));
    }
    if matches!(sampling.addressing, Addressing::Wrap | Addressing::Mirror) && !sampling.normalized {
        let problem = format!("CUDA would ignore {:?} addressing for coordinates in texels", sampling.addressing);
        return Err(Error::invalid(problem, "set `normalized`"));
    }
    Ok(())
}

impl<A: Access, B> ImageView<'_, A, B> {
    /// The same view, with the sampling that a kernel's `&Texture<T>` parameter gets. It starts as [`Sampling::new`].
    pub fn sampled(self, sampling: Sampling) -> Self {
        Self { sampling, ..self }
    }

    /// A texture object if there is a sampling, else a surface object, and what it is over. The CPU, which has no
    /// stream, makes its objects at the launch.
    pub(crate) fn object_on(
        &self,
        stream: Option<&Stream>,
        sampling: Option<Sampling>,
    ) -> Result<(u64, ArgumentTarget)> {
        let refuse = |what, remedy| {
            Error::invalid(format!("{what} {} has no surface or texture object", self.raw.source), remedy)
        };
        match (self.kind(), self.layer) {
            (Kind::Cubemap, None) => return Err(refuse("the whole of", "choose a face with `layer`")),
            (Kind::Texture2dArray | Kind::Texture3d, Some(_)) => {
                return Err(refuse("one layer of", "take the level's, and pass the layer to the kernel"));
            }
            _ => {}
        }
        let place =
            self.copy_end([0; 3]).ok_or_else(|| refuse("the empty", "skip the launch when the view `is_empty`"))?;
        if sampling.is_some_and(Sampling::has_mipmaps) && (self.level > 0 || self.kind() == Kind::Cubemap) {
            return Err(refuse(
                "with mipmaps, a cube face or a later level of",
                "sample level 0 of another kind of image",
            ));
        }
        let (format, sampling) = (self.format(), sampling.map(|sampling| sampling.for_levels(self.levels())));
        sampling.map_or(Ok(()), |sampling| check_sampling(sampling, format))?;
        let array = match sampling.zip(stream) {
            Some((sampling, _)) if sampling.is_on_chain() => {
                self.raw.source.handle(self.levels() as usize).filter(|&chain| chain != 0)
            }
            _ => Some(place.base),
        };
        let array = array.ok_or_else(|| refuse("the mip chain of", "share it as `Twin(image)`"))?;
        // SAFETY: the array is this view's.
        let object = stream.map_or(Ok(0), |stream| unsafe { stream.object(array, format, sampling) })?;
        Ok((object, ArgumentTarget::Object { array, image: self.image, level: self.level, sampling }))
    }
}
