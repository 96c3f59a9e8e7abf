//! Binds a GL object to a backend's transport, which registers it with CUDA or allocates a copy of it.
//!
//! An image that CUDA cannot use directly has a *twin*: a shareable texture that cugl keeps beside it and copies to and
//! from. The transport then binds the twin instead.

use crate::error::Result;
use crate::gl::{CurrentContext, Edit, Release, TwinTexture};
use crate::transport::{BindingId, Preserve, TransportOps};
use crate::types::object::Object;

/// The contents that a new object takes over from the object that it replaces. The rest of it is zeroed.
#[derive(Clone, Copy)]
pub(crate) enum KeptContents<'a> {
    Nothing,
    /// The elements or texels that both objects have, counted from the origin.
    Common,
    /// The ranges that these edits copy from the old buffer to the new one.
    Edits(&'a [Edit<'a>]),
}

/// Fills a new object with the kept contents of `old`, and with zeroes elsewhere.
fn initialise(gl: CurrentContext<'_>, new: &Object, old: Option<(&Object, KeptContents)>) -> Result<()> {
    let common = old.filter(|(_, kept)| matches!(kept, KeptContents::Common)).map(|(old, _)| old);
    gl.checked("initialise a new object", new.storage.bytes(), || gl.initialise(new, common))??;
    if let Some((old, KeptContents::Edits(edits))) = old { gl.edit(new.name, old.name, edits) } else { Ok(()) }
}

/// A GL object's registration with the transport, and its twin if it has one.
pub(crate) struct Binding {
    pub id: BindingId,
    /// The twin is boxed to keep resources small, because cache misses limit the speed of mapping a large batch.
    pub twin: Option<Box<TwinTexture>>,
}

impl Binding {
    /// Binds an object that is not empty. With `Preserve::Nothing`, it is then filled from `old` and with zeroes.
    pub fn new(
        interop: &mut dyn TransportOps,
        gl: CurrentContext<'_>,
        object: &Object,
        preserve: Preserve,
        old: Option<(&Object, KeptContents)>,
    ) -> Result<Self> {
        object.storage.check_size(object.samples())?;
        if preserve != Preserve::Nothing {
            gl.rewrite_if_early(object)?;
        }
        let twin = match object.twinned {
            Some(_) => Some(Box::new(TwinTexture::new(gl, object)?)),
            None => None,
        };
        let id = match &twin {
            Some(twin) => interop.bind(gl, &twin.object(), Preserve::Nothing),
            None => interop.bind(gl, object, preserve),
        };
        let binding = match id {
            Ok(id) => Self { id, twin },
            Err(error) => {
                if let Some(twin) = twin {
                    twin.delete(gl);
                }
                return Err(error);
            }
        };
        if preserve == Preserve::Nothing
            && let Err(error) = initialise(gl, object, old)
        {
            binding.abandon(interop, Release::Now(gl), false);
            return Err(error);
        }
        // Registering may queue a move into GPU memory, which the app's first write must not overtake.
        gl.finish();
        Ok(binding)
    }

    /// Unbinds the object and deletes its twin. The arguments are those of [`TransportOps::unbind`].
    pub fn release(self, interop: &mut dyn TransportOps, release: Release<'_>, is_mapped: bool) -> Result<()> {
        let outcome = interop.unbind(release, self.id, is_mapped);
        if let Some(twin) = self.twin {
            release.run(move |gl| {
                twin.delete(gl);
                Ok(())
            })?;
        }
        outcome
    }

    /// Calls [`release`](Self::release) and logs any error, for callers that cannot return one.
    pub fn abandon(self, interop: &mut dyn TransportOps, release: Release<'_>, is_mapped: bool) {
        if let Err(error) = self.release(interop, release, is_mapped) {
            error.log("unregistering a resource");
        }
    }
}
