//! What a resource holds for its GL object: the backend's binding, to the object itself or to a twin.

use crate::error::Result;
use crate::gl::{CurrentContext, Edit, Release, TwinTexture};
use crate::transport::{BindingId, Interop, Preserve};
use crate::types::object::Object;

/// What a new object gets of the one that it replaces. The rest of it is zero.
#[derive(Clone, Copy)]
pub(crate) enum KeptContents<'a> {
    Nothing,
    /// What the two have in common, counted from the origin.
    Common,
    /// These copies, between buffers.
    Edits(&'a [Edit<'a>]),
}

fn initialise(gl: CurrentContext<'_>, new: &Object, old: Option<(&Object, KeptContents)>) -> Result<()> {
    let common = old.filter(|(_, carry)| matches!(carry, KeptContents::Common)).map(|(old, _)| old);
    gl.checked("initialise a new object", new.storage.bytes(), || gl.initialise(new, common))??;
    if let Some((old, KeptContents::Edits(edits))) = old { gl.edit(new.name, old.name, edits) } else { Ok(()) }
}

pub(crate) struct Binding {
    pub id: BindingId,
    /// Boxed, since a large batch is bound by how many cache lines each resource takes.
    pub twin: Option<Box<TwinTexture>>,
}

impl Binding {
    /// Binds an object that is not empty. A blank one is filled from `old` and with zeroes.
    pub fn new(
        interop: &mut dyn Interop,
        gl: CurrentContext<'_>,
        object: &Object,
        preserve: Preserve,
        old: Option<(&Object, KeptContents)>,
    ) -> Result<Self> {
        object.storage.check_size(object.samples())?;
        if preserve != Preserve::Nothing {
            gl.settle_early_writes(object)?;
        }
        let twin = object.twinned.map(|_| TwinTexture::new(gl, object).map(Box::new)).transpose()?;
        let id = match &twin {
            Some(twin) => interop.bind(gl, &twin.object(), Preserve::Nothing),
            None => interop.bind(gl, object, preserve),
        };
        let binding = match id {
            Ok(id) => Self { id, twin },
            Err(error) => {
                twin.into_iter().for_each(|twin| twin.delete(gl));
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

    /// Undoes `new`. The arguments are those of [`Interop::unbind`].
    pub fn release(self, interop: &mut dyn Interop, release: Release<'_>, is_mapped: bool) -> Result<()> {
        let outcome = interop.unbind(release, self.id, is_mapped);
        if let Some(twin) = self.twin {
            release.run(move |gl| {
                twin.delete(gl);
                Ok(())
            })?;
        }
        outcome
    }

    /// [`release`](Self::release) where nobody can be told of an error.
    pub fn abandon(self, interop: &mut dyn Interop, release: Release<'_>, is_mapped: bool) {
        if let Err(error) = self.release(interop, release, is_mapped) {
            error.log("unregistering a resource");
        }
    }
}
