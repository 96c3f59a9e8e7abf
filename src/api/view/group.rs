//! Several views taken as one.

use bytemuck::Pod;

use crate::api::{Auto, Backend, Claim, Cpu, Cuda, ImageView, RawView, View};
use crate::backend::Queue;
use crate::error::{Error, Result};
use crate::types::access::{Access, MapFlags};
use crate::types::object::{Part, Storage};

/// A view of any type, access and backend, for as long as the real one is borrowed.
pub(crate) enum AnyView<'a> {
    /// Its elements are bytes.
    Buffer(View<'a, u8, MapFlags, Auto>),
    Image(ImageView<'a, MapFlags, Auto>),
}

impl<'a> AnyView<'a> {
    #[inline]
    pub fn raw(&self) -> &RawView<'a, MapFlags, Auto> {
        match self {
            Self::Buffer(view) => &view.raw,
            Self::Image(view) => &view.raw,
        }
    }

    /// Makes sure that all of a view that may be written goes back to OpenGL, as a pool's would not by itself.
    pub fn assume_written(&self) {
        match self {
            Self::Buffer(view) => view.note_written(Claim::Assumed),
            // The view leads to the image's other levels.
            Self::Image(ImageView { raw, .. }) => {
                let all = raw.source.shared_storage().into_iter().flat_map(Storage::subresources);
                all.for_each(|of| raw.source.note_written(Part::whole(of), Claim::Assumed));
            }
        }
    }
}

impl<'m, T: Pod, A: Access, B: Backend> View<'m, T, A, B> {
    #[cfg(feature = "viewer")]
    pub(crate) fn into_erased(self) -> View<'m, u8, MapFlags, Auto> {
        View::at(self.raw.erased(), self.address, self.len() * size_of::<T>())
    }

    /// The result has this view's access, so it must only be written through if this one is borrowed exclusively.
    pub(crate) fn erased(&self) -> View<'_, u8, MapFlags, Auto> {
        View::at(self.raw.erased(), self.address, self.len() * size_of::<T>())
    }
}

impl<A: Access, B: Backend> ImageView<'_, A, B> {
    /// As for [`View::erased`].
    pub(crate) fn erased(&self) -> ImageView<'_, MapFlags, Auto> {
        ImageView {
            raw: self.raw.erased(),
            image: self.image,
            level: self.level,
            layer: self.layer,
            sampling: self.sampling,
        }
    }
}

pub(crate) trait Group {
    fn each<'a>(&'a self, visit: &mut impl FnMut(AnyView<'a>) -> Result<()>) -> Result<()>;

    /// The queue that all the views are on.
    fn queue(&self) -> Result<Queue<'_>> {
        let mut first = None;
        self.each(&mut |view| match *first.get_or_insert(view.raw().queue) == view.raw().queue {
            true => Ok(()),
            false => Err(Error::DifferentBackends { resource: view.raw().resource() }),
        })?;
        first.ok_or_else(|| Error::invalid("there are no views", "pass one or more"))
    }
}

/// Shows that views are on the kind of queue that a `B` has. Dependents can neither name nor make one.
#[allow(missing_debug_implementations)]
pub struct IsOn<B>(std::marker::PhantomData<B>);

/// A [`View`], an [`ImageView`], a [`PoolView`](crate::PoolView), or
/// a tuple (of up to 12), array, `Vec` or `Option` of these, such as a batch's views.
pub trait Views: Group {
    /// The same views on backend `B`.
    type On<B: Backend>;

    #[doc(hidden)]
    fn convert<B: Backend>(self, proof: &IsOn<B>) -> Self::On<B>;
}

/// Views with their backend known, from [`native`].
#[derive(Debug)]
pub enum Natives<V: Views> {
    /// They are in host memory, and give slices.
    Cpu(V::On<Cpu>),
    /// They are in device memory.
    Cuda(V::On<Cuda>),
}

/// Finds out, in one step, which backend a group of views is on. It fails unless they are all on the same one.
///
/// ```
/// use cugl::{Backend, Natives, ReadOnly, View, WriteDiscard};
///
/// fn squares<B: Backend>(from: View<f32, ReadOnly, B>, to: View<f32, WriteDiscard, B>) -> cugl::Result<()> {
///     match cugl::native((from, to))? {
///         Natives::Cpu((from, mut to)) => {
///             let from = from.as_slice()?;
///             to.fill_with(|index| from[index] * from[index])
///         }
///         Natives::Cuda((from, to)) => todo!("launch a kernel on {from:?} and {to:?}"),
///     }
/// }
/// ```
pub fn native<V: Views>(views: V) -> Result<Natives<V>> {
    Ok(match views.queue()? {
        Queue::Cpu(_) => Natives::Cpu(views.convert(&IsOn(std::marker::PhantomData))),
        Queue::Cuda(_) => Natives::Cuda(views.convert(&IsOn(std::marker::PhantomData))),
    })
}

impl<T: Pod, A: Access, B: Backend> Group for View<'_, T, A, B> {
    fn each<'a>(&'a self, visit: &mut impl FnMut(AnyView<'a>) -> Result<()>) -> Result<()> {
        visit(AnyView::Buffer(self.erased()))
    }
}

impl<'m, T: Pod, A: Access, C: Backend> Views for View<'m, T, A, C> {
    type On<B: Backend> = View<'m, T, A, B>;

    fn convert<B: Backend>(self, _: &IsOn<B>) -> Self::On<B> {
        // SAFETY: there is proof.
        unsafe { self.on() }
    }
}

impl<A: Access, B: Backend> Group for ImageView<'_, A, B> {
    fn each<'a>(&'a self, visit: &mut impl FnMut(AnyView<'a>) -> Result<()>) -> Result<()> {
        visit(AnyView::Image(self.erased()))
    }
}

impl<'m, A: Access, C: Backend> Views for ImageView<'m, A, C> {
    type On<B: Backend> = ImageView<'m, A, B>;

    fn convert<B: Backend>(self, _: &IsOn<B>) -> Self::On<B> {
        // SAFETY: there is proof.
        unsafe { self.on() }
    }
}

impl<V: Views> Group for Option<V> {
    fn each<'a>(&'a self, visit: &mut impl FnMut(AnyView<'a>) -> Result<()>) -> Result<()> {
        self.iter().try_for_each(|views| views.each(visit))
    }
}

impl<V: Views> Views for Option<V> {
    type On<B: Backend> = Option<V::On<B>>;

    fn convert<B: Backend>(self, proof: &IsOn<B>) -> Self::On<B> {
        self.map(|views| views.convert(proof))
    }
}

impl<V: Views> Group for Vec<V> {
    fn each<'a>(&'a self, visit: &mut impl FnMut(AnyView<'a>) -> Result<()>) -> Result<()> {
        self.iter().try_for_each(|views| views.each(visit))
    }
}

impl<V: Views> Views for Vec<V> {
    type On<B: Backend> = Vec<V::On<B>>;

    fn convert<B: Backend>(self, proof: &IsOn<B>) -> Self::On<B> {
        self.into_iter().map(|views| views.convert(proof)).collect()
    }
}

impl<V: Views, const N: usize> Group for [V; N] {
    fn each<'a>(&'a self, visit: &mut impl FnMut(AnyView<'a>) -> Result<()>) -> Result<()> {
        self.iter().try_for_each(|views| views.each(visit))
    }
}

impl<V: Views, const N: usize> Views for [V; N] {
    type On<B: Backend> = [V::On<B>; N];

    fn convert<B: Backend>(self, proof: &IsOn<B>) -> Self::On<B> {
        self.map(|views| views.convert(proof))
    }
}

/// Implements the traits for the tuple of all the names given, and then for each shorter one.
macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        #[allow(non_snake_case)]
        impl<$first: Views, $($rest: Views),*> Group for ($first, $($rest),*) {
            fn each<'a>(&'a self, visit: &mut impl FnMut(AnyView<'a>) -> Result<()>) -> Result<()> {
                let ($first, $($rest),*) = self;
                $first.each(visit)$(.and_then(|()| $rest.each(visit)))*
            }
        }

        #[allow(non_snake_case)]
        impl<$first: Views, $($rest: Views),*> Views for ($first, $($rest),*) {
            type On<B: Backend> = ($first::On<B>, $($rest::On<B>),*);

            fn convert<B: Backend>(self, proof: &IsOn<B>) -> Self::On<B> {
                let ($first, $($rest),*) = self;
                ($first.convert(proof), $($rest.convert(proof)),*)
            }
        }

        tuples!($($rest)*);
    };
}

tuples!(V1 V2 V3 V4 V5 V6 V7 V8 V9 V10 V11 V12);
