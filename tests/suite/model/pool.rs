//! The model test's operations on a `Pool`.

use std::collections::BTreeMap;

use cugl::pool::PoolView;
use cugl::{ArrayId, Backend, Error, MapFlags, Pool};
use fastrand::Rng;
use glium::buffer::Buffer;

use super::{Model, Pending, agree, noise, use_view};
use crate::rig::{Contents, Rig};

pub struct Pooled<B: Backend> {
    pub pool: Pool<Buffer<[u32]>, B>,
    pub models: BTreeMap<ArrayId, Model>,
    gl_writes: bool,
}

impl<B: Backend> Pooled<B> {
    pub fn new(rig: &Rig<B>) -> Self {
        Self {
            pool: Pool::new(rig.device.buffer_zeroed(rig.padding).unwrap()),
            models: BTreeMap::new(),
            gl_writes: true,
        }
    }

    pub fn change(&mut self, rng: &mut Rng) -> usize {
        let Self { pool, models, gl_writes } = self;
        let len = [0, rng.usize(..8), rng.usize(..300)][rng.usize(..3)];
        let values = noise(rng, len);
        let Some((&id, model)) = models.iter_mut().nth(rng.usize(..10)) else {
            models.insert(pool.insert(&values).unwrap(), values);
            return 1;
        };
        let range = pool.range(id).unwrap();
        assert!(range.len() == model.len() && range.start % 4 == 0, "{range:?}");
        match rng.u8(..40) {
            0..4 => {
                pool.remove(id).unwrap();
                assert_fails!(pool.append(id, &values), Error::NoSuchArray);
                models.remove(&id);
            }
            4 if rng.u8(..8) == 0 => pool.compact().unwrap(),
            5 => {
                *gl_writes = !*gl_writes;
                pool.set_gl_writes(*gl_writes);
            }
            6..12 => {
                pool.resize(id, len).unwrap();
                model.resize(len, 0);
            }
            12..24 => {
                pool.append(id, &values).unwrap();
                model.extend(values);
            }
            _ if model.is_empty() => {}
            24..28 if *gl_writes => {
                model[0] = rng.u32(..);
                pool.gl().slice(range.start..range.start + 1).unwrap().write(&[model[0]]);
            }
            _ => agree(&pool.gl().slice(range).unwrap().contents(), model),
        }
        1
    }
}

/// Reads some arrays, and writes parts of others. The pool must track those writes, so that they reach OpenGL.
pub fn use_arrays(
    rng: &mut Rng,
    (mut arrays, flags): (PoolView<u32, MapFlags, impl Backend>, MapFlags),
    models: &mut BTreeMap<ArrayId, Model>,
    pending: &mut Pending,
) {
    for (&id, model) in models {
        let start = rng.usize(..=model.len());
        match rng.u8(..6) {
            0 if flags != MapFlags::ReadOnly => {
                let declares = rng.bool();
                use_view(rng, arrays.get_mut(id, start..).unwrap(), &mut model[start..], pending, declares);
            }
            1 if flags != MapFlags::WriteDiscard => agree(&arrays.get(id).unwrap().to_vec().unwrap(), model),
            _ => {}
        }
    }
}
