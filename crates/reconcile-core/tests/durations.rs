//! Properties of the durations in flags.

use std::time::Duration;

use proptest::prelude::*;
use reconcile_core::service::parse_duration;

proptest! {
    #![proptest_config(testkit::seeded())]

    #[test]
    fn the_parts_of_a_duration_add_up(hours in 0..8000_u64, minutes in 0..900_u64, millis in 1..100_000_u64) {
        let sum = Duration::from_hours(hours) + Duration::from_mins(minutes) + Duration::from_millis(millis);
        prop_assert_eq!(parse_duration(&format!("{hours}h{minutes}m{millis}ms")), Ok(sum));
    }

    #[test]
    fn any_text_is_refused_or_can_be_added_to_a_clock(
        text in r"[-+ ]?(PT?)?([0-9]{1,22}([.,][0-9]{0,12})?(ns|us|µs|ms|s|m|h|d|S|M|H)? ?){0,3}(ago)?|\PC{0,8}",
    ) {
        if let Ok(duration) = parse_duration(&text) {
            prop_assert!(!duration.is_zero() && duration <= Duration::from_hours(8760), "{duration:?}");
        }
    }
}
