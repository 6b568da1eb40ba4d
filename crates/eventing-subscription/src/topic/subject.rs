//! How `v1alpha2` matches events to Subscriptions: both sides clean their names into a *subject*, and meet when
//! their subjects are equal.
//!
//! A topic keeps the names as they were written. Several spellings can thus have one subject, each with a channel
//! of its own, so that access can be given to one source and not to another that cleans alike.

use super::Topic;

/// The start of the types that name their own application. Only `exact` matching can subscribe to them.
pub(crate) const KYMA_PREFIX: &str = "sap.kyma.custom";
/// The most bytes in a source or a type.
pub(crate) const MAX_NAME_LEN: usize = 1024;

/// Why an event has no subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum NoSubject {
    #[error("the source and each dotted segment of the type must keep a character when they are cleaned")]
    EmptySegment,
    #[error("after its prefix the type must have four or more segments: application, object, operation and version")]
    TooFewSegments,
    #[error("the source and the type must each be at most {MAX_NAME_LEN} bytes")]
    TooLong,
    #[error("the type begins with {KYMA_PREFIX} only when it is cleaned; write the prefix as it is")]
    MisspeltPrefix,
}

pub(crate) fn clean_type(type_: &str) -> String {
    type_.replace(is_removed, "")
}

pub(crate) fn clean_source(source: &str) -> String {
    source.replace(|character| character == '.' || is_removed(character), "")
}

fn is_removed(character: char) -> bool {
    character.is_ascii_whitespace() || matches!(character, '>' | '*' | '/' | '\\')
}

/// The subject of an event whose type has no prefix, and of a `standard` Subscription's type.
pub(crate) fn of_ordinary(source: &str, type_: &str) -> Result<String, NoSubject> {
    if source.len().max(type_.len()) > MAX_NAME_LEN {
        return Err(NoSubject::TooLong);
    }
    // Its topic could not be told from that of a prefixed type.
    if after_prefix(KYMA_PREFIX, type_).is_none() && after_prefix(KYMA_PREFIX, &clean_type(type_)).is_some() {
        return Err(NoSubject::MisspeltPrefix);
    }
    without_empty_segments(join_cleaned(source, type_))
}

/// The subject of an event whose type is `<prefix>.<rest>`. It is also the type that subscribers get.
pub(crate) fn of_prefixed(prefix: &str, rest: &str) -> Result<String, NoSubject> {
    if prefix.len() + rest.len() >= MAX_NAME_LEN {
        return Err(NoSubject::TooLong);
    }
    let segments: Vec<_> = rest.split('.').collect();
    let [application, object @ .., operation, version] = &segments[..] else { return Err(NoSubject::TooFewSegments) };
    if object.is_empty() {
        return Err(NoSubject::TooFewSegments);
    }
    if object.contains(&"") {
        return Err(NoSubject::EmptySegment);
    }
    let cleaned = [*application, &object.concat(), operation, version].map(alphanumeric).join(".");
    without_empty_segments(format!("{prefix}.{cleaned}"))
}

fn alphanumeric(text: &str) -> String {
    text.replace(|character: char| !character.is_ascii_alphanumeric(), "")
}

fn join_cleaned(source: &str, type_: &str) -> String {
    let mut subject = clean_source(source);
    subject.push('.');
    subject.extend(type_.chars().filter(|&character| !is_removed(character)));
    subject
}

fn without_empty_segments(subject: String) -> Result<String, NoSubject> {
    if subject.split('.').any(str::is_empty) { Err(NoSubject::EmptySegment) } else { Ok(subject) }
}

/// What follows `<prefix>.` in `type_`.
pub(crate) fn after_prefix<'a>(prefix: &str, type_: &'a str) -> Option<&'a str> {
    type_.strip_prefix(prefix)?.strip_prefix('.')
}

/// The subject of an unversioned topic.
pub(crate) fn of_topic(topic: &Topic) -> String {
    match after_prefix(KYMA_PREFIX, topic.type_()) {
        Some(_) => topic.type_().to_owned(),
        None => join_cleaned(topic.source(), topic.type_()),
    }
}

/// The topic that spells `subject` as it is. Its source is the application, or else the first segment.
pub(crate) fn to_topic(subject: &str) -> Topic {
    let split = |text| str::split_once(text, '.').unwrap_or((text, ""));
    let (source, type_) = match after_prefix(KYMA_PREFIX, subject) {
        Some(rest) => (split(rest).0, subject),
        None => split(subject),
    };
    Topic::unversioned(source, type_)
}

/// What all spellings of one subject have in common. A versioned topic has no other spelling.
pub(crate) fn canonical(topic: &Topic) -> Topic {
    if topic.is_versioned() { topic.clone() } else { to_topic(&of_topic(topic)) }
}

/// The topic of an `exact` type, unless cleaning leaves no event with that subject.
///
/// The Subscription's `source` takes no part in matching. Where it cleans to the source that the type names, it
/// says how that source is really spelt.
pub(crate) fn exact_topic(source: &str, type_: &str) -> Option<Topic> {
    let topic = to_topic(type_);
    let (published_as, cleaned_source) = match after_prefix(KYMA_PREFIX, type_) {
        Some(rest) => (of_prefixed(KYMA_PREFIX, rest), alphanumeric(source)),
        None if after_prefix(KYMA_PREFIX, topic.type_()).is_some() => return None,
        None => (of_ordinary(topic.source(), topic.type_()), clean_source(source)),
    };
    if published_as.as_deref() != Ok(type_) {
        return None;
    }
    Some(if cleaned_source == topic.source() { Topic::unversioned(source, topic.type_()) } else { topic })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{NoSubject::*, *};

    #[test]
    fn ordinary_names_lose_whitespace_wildcards_and_slashes_and_a_source_its_dots() {
        for (source, type_, subject) in [
            ("shop", "order.created.v1", Ok("shop.order.created.v1")),
            ("/shop", "order_created", Ok("shop.order_created")),
            ("https://shop.example/eu", "Order-Paid.v1", Ok("https:shopexampleeu.Order-Paid.v1")),
            ("my app\t", "a*b.c>d.e\\f/g h", Ok("myapp.ab.cd.efgh")),
            ("läden", "größe.v1", Ok("läden.größe.v1")),
            ("/", "order.v1", Err(EmptySegment)),
            ("shop", "order..v1", Err(EmptySegment)),
            ("shop", "order.*", Err(EmptySegment)),
            ("shop", &"a".repeat(1025), Err(TooLong)),
            ("shop", " sap.kyma.custom.shop.order.created.v1", Err(MisspeltPrefix)),
        ] {
            assert_eq!(of_ordinary(source, type_), subject.map(str::to_owned), "{source} {type_}");
        }
    }

    #[test]
    fn a_prefixed_type_keeps_letters_and_digits_and_its_object_becomes_one_segment() {
        for (rest, subject) in [
            ("noapp.order.created.v1", Ok("p.noapp.order.created.v1")),
            ("my-app.a.b.paid.v1", Ok("p.myapp.ab.paid.v1")),
            ("my_app.Größe.re-set.v1", Ok("p.myapp.Gre.reset.v1")),
            ("app.created.v1", Err(TooFewSegments)),
            ("app", Err(TooFewSegments)),
            ("app.a..paid.v1", Err(EmptySegment)),
            ("app.order.-.v1", Err(EmptySegment)),
        ] {
            assert_eq!(of_prefixed("p", rest), subject.map(str::to_owned), "{rest}");
        }
    }

    #[test]
    fn an_exact_type_names_its_own_source_and_is_not_cleaned() {
        let prefixed = "sap.kyma.custom.myapp.order.paid.v1";
        for (source, type_, topic) in [
            ("", "shop.order.paid.v1", Some(["shop", "order.paid.v1"])),
            ("bank", "shop.order.paid.v1", Some(["shop", "order.paid.v1"])),
            ("/shop", "shop.order.paid.v1", Some(["/shop", "order.paid.v1"])),
            ("/default/sap.kyma/dev", prefixed, Some(["myapp", prefixed])),
            ("my-app", prefixed, Some(["my-app", prefixed])),
            ("", "shop.order paid.v1", None),
            ("", "/shop.order.v1", None),
            ("", "sap.kyma.custom.my-app.order.paid.v1", None),
            ("", "sap.kyma.custom.app.a.b.paid.v1", None),
            ("", "shop.sap.kyma.custom.app.order.paid.v1", None),
        ] {
            let expected = topic.map(|[source, type_]| Topic::unversioned(source, type_));
            assert_eq!(exact_topic(source, type_), expected, "{source} {type_}");
            assert!(expected.is_none_or(|topic| of_topic(&topic) == type_));
        }
    }

    proptest! {
        #![proptest_config(testkit::seeded())]

        #[test]
        fn a_subject_is_heard_by_its_own_spelling_and_by_an_exact_type(
            source in "[aé./ _-]{1,5}",
            type_ in "[aé./* _-]{1,7}",
        ) {
            if let Ok(subject) = of_ordinary(&source, &type_) {
                prop_assert_eq!(canonical(&Topic::unversioned(&source, &type_)), to_topic(&subject));
                prop_assert_eq!(exact_topic(&source, &subject).map(|it| canonical(&it)), Some(to_topic(&subject)));
            }
        }
    }
}
