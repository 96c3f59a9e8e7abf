//! Describes a GL object by its name and the shape of its storage, independently of the library that created it.

use std::{fmt, ops::Range};

use crate::types::format::Format;

/// The kind of GL object behind a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// A buffer, whatever it is bound as.
    Buffer,
    /// `GL_TEXTURE_2D`.
    Texture2d,
    /// `GL_TEXTURE_2D_ARRAY`.
    Texture2dArray,
    /// `GL_TEXTURE_3D`.
    Texture3d,
    /// `GL_TEXTURE_CUBE_MAP`.
    Cubemap,
    /// `GL_TEXTURE_RECTANGLE`.
    Rectangle,
    /// A renderbuffer.
    Renderbuffer,
    /// A [`DeviceArray`](crate::DeviceArray), which is not a GL object.
    DeviceArray,
    /// A [`DeviceImage`](crate::DeviceImage) of any shape, which is not a GL object.
    DeviceImage,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Buffer => "buffer",
            Self::Texture2d => "2D texture",
            Self::Texture2dArray => "2D array texture",
            Self::Texture3d => "3D texture",
            Self::Cubemap => "cube map",
            Self::Rectangle => "rectangle texture",
            Self::Renderbuffer => "renderbuffer",
            Self::DeviceArray => "array",
            Self::DeviceImage => "image",
        })
    }
}

/// The storage of a texture or renderbuffer. Sizes are within OpenGL's limits, so their products fit a `usize`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Image {
    pub kind: Kind,
    pub format: Format,
    /// Width, height, and depth, layers or faces.
    pub size: [u32; 3],
    pub levels: u32,
}

impl Image {
    /// The length of a full mip chain.
    pub fn max_levels(&self) -> u32 {
        let [width, height, depth] = self.size;
        match self.kind {
            Kind::Rectangle | Kind::Renderbuffer => 1,
            _ if self.size.contains(&0) => 1,
            Kind::Texture3d => width.max(height).max(depth).ilog2() + 1,
            _ => width.max(height).ilog2() + 1,
        }
    }

    pub fn level_size(&self, level: u32) -> [u32; 3] {
        let halved = |side: u32| (side >> level).max(side.min(1));
        let [width, height, depth] = self.size;
        [halved(width), halved(height), if self.kind == Kind::Texture3d { halved(depth) } else { depth }]
    }

    pub fn level_bytes(&self, level: u32) -> usize {
        self.level_size(level).iter().map(|&side| side as usize).product::<usize>() * self.format.texel_bytes()
    }

    /// The number of subresources in each level. CUDA maps the faces of a cube map only one by one.
    pub fn faces(&self) -> u32 {
        if self.kind == Kind::Cubemap { 6 } else { 1 }
    }
}

/// The shape of an object's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Storage {
    Buffer { bytes: usize },
    Image(Image),
}

/// A part of a resource that a backend addresses by one handle: a buffer, a mip level, or one face of a level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Subresource {
    /// Its index among the resource's subresources.
    pub index: usize,
    /// Its offset in bytes when all the subresources are packed in order.
    pub offset: usize,
    /// The bytes in a row, the number of rows and the number of slices.
    pub extent: [usize; 3],
}

/// A box within a subresource. The first number of `origin` and of `extent` counts bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Part {
    pub of: Subresource,
    pub origin: [usize; 3],
    pub extent: [usize; 3],
}

impl Part {
    pub fn whole(of: Subresource) -> Self {
        Self { of, origin: [0; 3], extent: of.extent }
    }

    /// A range of bytes in a buffer.
    pub fn range(buffer: &Storage, range: Range<usize>) -> Self {
        let of = Subresource { index: 0, offset: 0, extent: [buffer.bytes(), 1, 1] };
        Self { of, origin: [range.start, 0, 0], extent: [range.len(), 1, 1] }
    }

    /// The range of bytes within each row. For a buffer, that is the whole part.
    pub fn columns(&self) -> Range<usize> {
        self.origin[0]..self.origin[0] + self.extent[0]
    }

    /// The offset in bytes of the origin, when all the subresources are packed in order.
    pub fn start(&self) -> usize {
        let [x, y, z] = self.origin;
        let [row, rows, _] = self.of.extent;
        self.of.offset + x + row * (y + rows * z)
    }

    pub fn bytes(&self) -> usize {
        self.extent.iter().product()
    }
}

impl Storage {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Buffer { .. } => Kind::Buffer,
            Self::Image(image) => image.kind,
        }
    }

    /// Returns the image, and panics for a buffer. It is for callers whose types guarantee an image.
    pub fn image(self) -> Image {
        match self {
            Self::Image(image) => image,
            Self::Buffer { .. } => unreachable!("adapters describe `Texels` as images"),
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Buffer { bytes } => *bytes,
            Self::Image(image) => (0..image.levels).map(|level| image.level_bytes(level)).sum(),
        }
    }

    /// Whether CUDA has a mipmapped array for the whole mip chain, besides an array for each level.
    pub fn has_chain_handle(&self) -> bool {
        matches!(self, Self::Image(image) if image.levels > 1 && image.kind != Kind::Cubemap)
    }

    /// The number of CUDA handles: one for each subresource, followed by the mipmapped array if there is one.
    pub fn handle_count(&self) -> usize {
        self.subresources().count() + usize::from(self.has_chain_handle())
    }

    /// The subresources, level by level and face by face.
    pub fn subresources(self) -> impl Iterator<Item = Subresource> {
        let count = match self {
            Self::Buffer { .. } => 1,
            Self::Image(image) => image.levels * image.faces(),
        };
        (0..count).scan(0, move |offset, index| {
            let extent = match self {
                Self::Buffer { bytes } => [bytes, 1, 1],
                Self::Image(image) => {
                    let [width, height, depth] = image.level_size(index / image.faces());
                    [width as usize * image.format.texel_bytes(), height as usize, (depth / image.faces()) as usize]
                }
            };
            let subresource = Subresource { index: index as usize, offset: *offset, extent };
            *offset += extent.iter().product::<usize>();
            Some(subresource)
        })
    }
}

impl fmt::Display for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Buffer { bytes } => write!(f, "{bytes} bytes"),
            Self::Image(Image { kind, format, size: [width, height, depth], levels }) => {
                write!(f, "a {width} x {height} x {depth} {format} {kind} of {levels} level(s)")
            }
        }
    }
}

/// The details of an image's OpenGL storage that an [`Image`] leaves out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct GlLayout {
    /// The sized internal format.
    pub internal: u32,
    /// The number of samples, or 0 if the image is not multisampled.
    pub samples: u32,
    pub base_level: u32,
}

/// A GL buffer, texture or renderbuffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Object {
    pub name: u32,
    pub storage: Storage,
    /// The image's real layout, if it is shared through a [`Twin`](crate::Twin). `storage` then has the format and
    /// levels of the twin.
    pub twinned: Option<GlLayout>,
}

impl Object {
    pub fn new(name: u32, storage: Storage) -> Self {
        Self { name, storage, twinned: None }
    }

    pub fn samples(&self) -> u32 {
        self.twinned.map_or(0, |layout| layout.samples)
    }

    /// Identifies the object within its context. The name is not enough, because a buffer and a texture may have the
    /// same one.
    pub fn key(&self) -> (Kind, u32) {
        (self.storage.kind(), self.name)
    }
}
