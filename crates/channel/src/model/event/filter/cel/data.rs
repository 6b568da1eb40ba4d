//! Reads an event's JSON data into CEL's values, within the event's budget.

use std::{collections::HashMap, fmt};

use ::cel::common::{
    types::{CelBool, CelDouble, CelInt, CelList, CelMap, CelMapKey, CelNull, CelString, CelUInt},
    value::Val,
};
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::model::event::filter::{
    EvaluationError,
    input::{BYTES_PER_STEP, Budget, Data},
};

/// An object takes several times the memory of any other value.
const OBJECT_STEPS: usize = 4;

/// The content type is not asked, as many producers set none, or a wrong one.
pub(super) fn parse(data: &[u8], budget: &Budget) -> Data {
    let data = data.strip_prefix("\u{feff}".as_bytes()).unwrap_or(data);
    let mut json = serde_json::Deserializer::from_slice(data);
    let parsed = budget.spend(data.len() / BYTES_PER_STEP).ok().and_then(|()| Seed(budget).deserialize(&mut json).ok());
    match parsed {
        Some(value) => Ok(json.end().ok().map(|()| value)),
        None if serde_json::from_slice::<IgnoredAny>(data).is_err() => Ok(None),
        None => {
            budget.spend(0)?;
            Err(EvaluationError("cel: the data nests too deeply, or has a number or text that cannot be read".into()))
        }
    }
}

#[derive(Clone, Copy)]
struct Seed<'a>(&'a Budget);

impl Seed<'_> {
    fn paid<E: de::Error>(self, steps: usize, value: impl Val + 'static) -> Result<Box<dyn Val>, E> {
        self.0.spend(steps).map_err(|_| E::custom("too many values"))?;
        Ok(Box::new(value))
    }
}

impl<'de> DeserializeSeed<'de> for Seed<'_> {
    type Value = Box<dyn Val>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seed<'_> {
    type Value = Box<dyn Val>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self::Value, E> {
        self.paid(1, CelNull)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Self::Value, E> {
        self.paid(1, CelBool::from(value))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Self::Value, E> {
        self.paid(1, CelInt::from(value))
    }

    /// A whole number is an `int` wherever it fits, as in Kubernetes, so that `data.count + 1` works.
    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Self::Value, E> {
        i64::try_from(value).map_or_else(|_| self.paid(1, CelUInt::from(value)), |value| self.visit_i64(value))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Self::Value, E> {
        self.paid(1, CelDouble::from(value))
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Self::Value, E> {
        self.paid(1, CelString::from(value.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let mut list = Vec::new();
        while let Some(item) = items.next_element_seed(self)? {
            list.push(item);
        }
        self.paid(1, CelList::from(list))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let mut map = HashMap::new();
        while let Some(name) = members.next_key::<String>()? {
            map.insert(CelMapKey::from(name), members.next_value_seed(self)?);
        }
        self.paid(OBJECT_STEPS, CelMap::from(map))
    }
}
