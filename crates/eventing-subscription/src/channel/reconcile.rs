//! One pass over a channel.

use std::{sync::Arc, time::Duration};

use reconcile_core::{Key, Next, Outcome};
use tracing::info;

use super::{
    Turns,
    plan::{self, Demand},
};
use crate::{bus::Bus, marks};

const RECHECK: Duration = Duration::from_secs(1);

pub(super) struct Context {
    pub(super) bus: Arc<Bus>,
    pub(super) turns: Turns,
}

pub(super) async fn reconcile(context: Arc<Context>, key: Key) -> Outcome {
    let Context { bus, turns } = &*context;
    let Some(channel) = bus.channels.get(&key) else { return Ok(Next::OnChange) };
    let topic = marks::topic(&channel.meta);

    let _turn = turns.take(topic.as_ref()).await;
    let demand = Demand {
        wanted: topic.is_some_and(|topic| {
            bus.channel(&topic).is_some_and(|chosen| chosen.meta.name == key.name) && bus.is_wanted(&topic)
        }),
        subscribed: bus.bindings_by_channel.any(&key.name, |binding| !binding.meta.is_terminating()),
    };
    if !plan::is_garbage(&channel.meta, demand) {
        return Ok(Next::OnChange);
    }
    if !bus.knows_all_demand() {
        return Ok(Next::After(RECHECK));
    }
    bus.channels.delete(&channel.meta).await?;
    info!("deleted a channel that nobody wants");
    Ok(Next::OnChange)
}
