//! Gets the surface or texture object through which a kernel accesses an image.

use crate::cuda::Stream;
use crate::error::{Error, Result};
use crate::types::access::Access;
use crate::types::format::Format;
use crate::types::launch::ArgumentTarget;
use crate::types::object::Kind;
use crate::types::sampling::{Addressing, Filter, Sampling};
use crate::view::ImageView;

/// Rejects a sampling that CUDA would refuse or ignore for this format.
pub(crate) fn check_sampling(sampling: Sampling, format: Format) -> Result<()> {
    if sampling.returns_integers(format) && [Some(sampling.filter), sampling.mipmaps].contains(&Some(Filter::Linear)) {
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
    /// Sets how a kernel samples the view through a `&Texture<T>` parameter. The default is [`Sampling::new`].
    pub fn sampled(self, sampling: Sampling) -> Self {
        Self { sampling, ..self }
    }

    /// Returns a texture object if there is a sampling and a surface object otherwise, with the memory behind it.
    ///
    /// On the CPU `stream` is `None` and the object is 0, because the CPU makes its objects when the kernel runs.
    pub(crate) fn surface_or_texture(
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
        let format = self.format();
        let sampling = sampling.map(|sampling| sampling.for_levels(self.levels()));
        if let Some(sampling) = sampling {
            check_sampling(sampling, format)?;
        }
        let array = if stream.is_some() && sampling.is_some_and(Sampling::is_mipmapped) {
            // The handle of the mipmapped array follows those of its levels.
            let chain = self.raw.source.handle(self.levels() as usize).filter(|&chain| chain != 0);
            chain.ok_or_else(|| refuse("the mip chain of", "share it as `Twin(image)`"))?
        } else {
            place.base
        };
        let object = match stream {
            // SAFETY: the array belongs to this view's image, which is mapped and has this format.
            Some(stream) => unsafe { stream.object(array, format, sampling) }?,
            None => 0,
        };
        Ok((object, ArgumentTarget::Object { array, image: self.image, level: self.level, sampling }))
    }
}
