//! The render thread's copy of the array that a viewer shows, and the texture into which it is drawn.

use std::sync::atomic::Ordering::Relaxed;
use std::{io, path::Path, sync::Arc};

use glium::CapabilitiesSource;
use glium::backend::Facade;
use glium::texture::{RawImage2d, Texture2d};

use super::mailbox::{Mailbox, Snapshot};
use crate::backend::Auto;
use crate::backend_trait::Backend;
use crate::error::{Error, Result};
use crate::resource::{DeviceArray, Shared};
use crate::show::{Addressing, ArrayLayout, ColorMap, FoundRange, SampleType, Style, ValueRange, draw};
use crate::types::access::WriteDiscard;
use crate::types::format::Format;

const COLOR_MAPS: [fn() -> ColorMap; 4] = [ColorMap::viridis, ColorMap::inferno, ColorMap::turbo, ColorMap::gray];

/// The type and layout of the array in a canvas.
#[derive(Clone, Copy)]
struct ShownArray {
    sample: SampleType,
    layout: ArrayLayout,
    addressing: Addressing,
}

/// Takes snapshots from a mailbox, and draws them into a texture with one texel for each element.
pub(super) struct Canvas {
    texture: Shared<Texture2d, Auto>,
    /// The array's bytes. They are kept to show the values under the cursor, and to redraw in another style.
    samples: DeviceArray<u8, Auto>,
    /// This is `None` before the first array, and after one that could not be copied or drawn.
    shown: Option<ShownArray>,
    /// A snapshot that the GPU has yet to fill.
    pending: Option<Snapshot>,
    /// The memory in which [`draw`] leaves an automatic range.
    found: DeviceArray<FoundRange, Auto>,
    /// The range with which the texture was drawn.
    range: Option<(f64, f64)>,
    /// The style that the caller has set.
    style: Option<Style>,
    /// The range that the user has chosen with the A key.
    range_override: Option<ValueRange>,
    /// The colour map that the user has chosen with the C key, as an index that wraps round [`COLOR_MAPS`].
    color_map_override: Option<usize>,
    /// Whether the texture must be drawn again.
    is_stale: bool,
    /// Whether the user has paused the taking of snapshots.
    pub is_frozen: bool,
    pub device: Auto,
    pub mailbox: Arc<Mailbox>,
}

impl Canvas {
    pub fn new(gl: &impl Facade, mailbox: Arc<Mailbox>) -> Result<Self> {
        let device = Auto::new(gl)?;
        mailbox.max_texture_size.store(gl.get_context().get_capabilities().max_texture_size as usize, Relaxed);
        Ok(Self {
            texture: device.texture_with_levels(Format::Rgba8, (0, 0), u32::MAX)?,
            samples: device.array(0)?,
            shown: None,
            pending: None,
            found: device.array(1)?,
            range: None,
            style: None,
            range_override: None,
            color_map_override: None,
            is_stale: false,
            is_frozen: false,
            device,
            mailbox,
        })
    }

    /// The texture, with all its mip levels, or `None` if there is no array or it is empty.
    pub fn texture(&self) -> Option<&Texture2d> {
        if self.shown?.addressing.len == 0 { None } else { Some(self.texture.gl()) }
    }

    /// Sets the caller's style, and discards the user's changes to the previous one.
    pub fn set_style(&mut self, style: Style) {
        self.style = Some(style);
        self.range_override = None;
        self.color_map_override = None;
        self.is_stale = true;
    }

    pub fn next_color_map(&mut self) {
        // The cycle starts with viridis, unless that is already in use.
        let is_viridis = self.shown.is_some_and(|array| self.style_for(&array).has_color_map(&COLOR_MAPS[0]()));
        self.color_map_override = Some(self.color_map_override.map_or(usize::from(is_viridis), |index| index + 1));
        self.is_stale = true;
    }

    pub fn toggle_auto_range(&mut self) {
        let is_auto = self.shown.is_some_and(|array| self.fixed_range(&array).is_none());
        self.range_override = Some(match self.range {
            Some((low, high)) if is_auto && low != high => ValueRange::Fixed(low, high),
            _ => ValueRange::Auto,
        });
        self.is_stale = true;
    }

    /// The caller's style or the array's default one, with the user's changes.
    fn style_for(&self, array: &ShownArray) -> Style {
        let is_image = array.sample.stored() == SampleType::U8 || array.addressing.video.is_some();
        let mut style = match &self.style {
            Some(style) => style.clone(),
            None if is_image => Style::new(),
            None => Style::new().auto_range().color_map(COLOR_MAPS[0]()),
        };
        if let Some(range) = self.range_override {
            style.range = range;
        }
        if let Some(index) = self.color_map_override {
            style = style.color_map(COLOR_MAPS[index % COLOR_MAPS.len()]());
        }
        style
    }

    fn fixed_range(&self, array: &ShownArray) -> Option<(f64, f64)> {
        self.style_for(array).fixed_range(array.sample, array.addressing.video.is_some())
    }

    /// Whether [`update`](Self::update) should be called again soon, for a snapshot that is not ready yet.
    pub fn is_waiting(&self) -> bool {
        self.pending.is_some() && !self.is_frozen
    }

    /// Brings the texture up to date, and returns whether it changed. With `wait` it uses the newest snapshot, even if
    /// that means waiting for the GPU. Otherwise it uses a snapshot only once that is ready.
    pub fn update(&mut self, wait: bool) -> Result<bool> {
        if !self.is_frozen {
            self.receive_snapshot(wait)?;
        }
        let Some(array) = self.shown else { return Ok(false) };
        if !std::mem::take(&mut self.is_stale) {
            return Ok(false);
        }
        self.paint(&array).inspect_err(|_| self.shown = None)?;
        Ok(true)
    }

    fn receive_snapshot(&mut self, wait: bool) -> Result<()> {
        if (wait || self.pending.is_none())
            && let Some(newest) = self.mailbox.take()
            && let Some(older) = self.pending.replace(newest)
        {
            self.mailbox.recycle(older);
        }
        // If the query fails, the snapshot counts as ready, so that copying it reports the error.
        let ready = self.pending.take_if(|snapshot| wait || snapshot.is_ready().unwrap_or(true));
        let Some(snapshot) = ready else { return Ok(()) };

        self.shown = None;
        let copied = self.samples.resize(snapshot.bytes).and_then(|()| snapshot.copy_to(&mut self.samples.view()));
        let Snapshot { sample, layout, .. } = snapshot;
        self.mailbox.recycle(snapshot);
        copied?;
        self.shown = Some(ShownArray { sample, layout, addressing: layout.check(sample)? });
        self.is_stale = true;
        Ok(())
    }

    fn paint(&mut self, array: &ShownArray) -> Result<()> {
        let ShownArray { sample, layout, addressing } = *array;
        let [width, height, _] = layout.extent.map(|side| u32::try_from(side).unwrap_or(u32::MAX));
        let style = self.style_for(array);
        let fixed = self.fixed_range(array);
        self.texture.resize_discard((width, height))?;
        let mut mapped = self.texture.map(WriteDiscard)?;
        draw(&[self.samples.erased()], sample, layout, mapped.view().erased(), &style, Some(self.found.view()))?;
        self.range =
            if fixed.is_some() || addressing.len == 0 { fixed } else { self.found.view().to_vec()?[0].values(sample) };
        mapped.unmap()?;
        if addressing.len > 0 {
            // SAFETY: glium's `generate_mipmaps` needs storage for every mip level, and the texture was made with all
            // of them.
            unsafe { self.texture.gl().generate_mipmaps() };
        }
        Ok(())
    }

    /// The array's element at a point of the texture.
    pub fn locate(&self, [x, row]: [f64; 2]) -> Option<[usize; 2]> {
        let array = self.shown?;
        let [width, height, _] = array.layout.extent;
        if !(0.0..width as f64).contains(&x) || !(0.0..height as f64).contains(&row) {
            return None;
        }
        let y = if self.style_for(&array).is_flipped() { height - 1 - row as usize } else { row as usize };
        Some([x as usize, y])
    }

    /// The text for the window's title: the array's size, type and range, and the values of the element `at`.
    pub fn describe(&mut self, at: Option<[usize; 2]>) -> Result<String> {
        let Some(array) = self.shown else { return Ok("nothing yet".into()) };
        let ShownArray { sample, layout, addressing } = array;
        let [width, height, channels] = layout.extent;
        let number = |value| sample.format_value(value);
        let range = self.range.map_or("no range".into(), |(low, high)| format!("{} to {}", number(low), number(high)));
        let auto = if self.fixed_range(&array).is_none() { " (auto)" } else { "" };
        let mut text = format!("{width} x {height} x {channels} {} | {range}{auto}", sample.name());

        if let Some([x, y]) = at {
            let value = |channel| {
                let start = addressing.index(channel, x, y) * sample.bytes();
                Ok(sample.format_sample(&self.samples.view().slice(start..start + sample.bytes())?.to_vec()?))
            };
            text += &format!(" | ({x}, {y}) = {}", (0..channels).map(value).collect::<Result<Vec<_>>>()?.join(", "));
        }
        Ok(text)
    }

    /// Brings the texture up to date, and writes it as a PNG.
    pub fn save(&mut self, path: &Path) -> Result<()> {
        self.update(true)?;
        let texture = self.texture().ok_or(Error::NoPicture)?;
        let RawImage2d::<u8> { data, width, height, .. } = texture.read();
        image::save_buffer_with_format(path, &data, width, height, image::ColorType::Rgba8, image::ImageFormat::Png)
            .map_err(|error| {
                let cause = if let image::ImageError::IoError(cause) = error { cause } else { io::Error::other(error) };
                Error::Io { path: path.into(), action: "written", cause: cause.into() }
            })
    }
}
