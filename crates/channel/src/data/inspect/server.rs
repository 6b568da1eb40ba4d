//! Listens at the socket, and answers requests.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::{FileTypeExt, PermissionsExt},
    path::Path,
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use tokio::{
    net::{UnixListener, UnixStream},
    runtime::Handle,
    task::JoinSet,
    time::{sleep, timeout},
};

use super::{
    answering::Answering,
    overview::Overview,
    protocol::{Answer, Name, Query, Request, SubscriberReport},
    scope::Scope,
    search::Search,
};
use crate::{data::dispatch::Subscribers, state::State};

/// How many requests are answered at once.
const MAX_REQUESTS: usize = 4;
const REPORT_DEADLINE: Duration = Duration::from_secs(30);

pub(crate) struct Server {
    listener: UnixListener,
    state: Arc<State>,
    subscribers: Subscribers,
}

impl Server {
    /// Listens at `path`, for this user alone.
    pub(crate) fn bind(path: &Path, state: &Arc<State>, subscribers: Subscribers) -> anyhow::Result<Self> {
        let bind = || {
            // A container that is restarted finds its old socket in the pod's volume.
            if fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket()) {
                fs::remove_file(path)?;
            }
            let listener = UnixListener::bind(path)?;
            fs::set_permissions(path, Permissions::from_mode(0o600)).map(|()| listener)
        };
        let listener = bind().with_context(|| format!("cannot listen at --inspect-socket {}", path.display()))?;
        Ok(Self { listener, state: Arc::clone(state), subscribers })
    }

    /// Answers for ever. Each request gets a thread, so that a long search takes no time from deliveries.
    pub(crate) async fn serve(self) {
        let (server, mut requests) = (Arc::new(self), JoinSet::new());
        loop {
            if requests.len() == MAX_REQUESTS {
                requests.join_next().await;
            }
            let Ok((stream, _)) = server.listener.accept().await else {
                sleep(Duration::from_secs(1)).await;
                continue;
            };
            // A client that hangs up or stalls loses only its own answer.
            let server = Arc::clone(&server);
            requests.spawn_blocking(move || Handle::current().block_on(server.answer(stream)));
        }
    }

    async fn answer(&self, stream: UnixStream) -> io::Result<()> {
        let (request, mut out) = Answering::accept(stream).await?;
        let overview = Overview { state: &self.state, subscribers: &self.subscribers };
        let last = match &request {
            Request::Channels => in_time(overview.channels()).await,
            Request::Subscribers(name) => match Scope::named(&self.state, name) {
                Ok(scopes) => in_time(overview.subscribers(&scopes)).await,
                Err(mistake) => Answer::Failed(mistake),
            },
            Request::Events(name, query) => match self.prepare(name, query, &mut out) {
                Ok((search, scopes)) => search.run(&scopes).await.map(|()| Answer::End)?,
                Err(mistake) => Answer::Failed(mistake),
            },
        };
        out.send(&last).await
    }

    fn prepare<'a>(
        &'a self,
        name: &Name,
        query: &'a Query,
        out: &'a mut Answering,
    ) -> Result<(Search<'a>, Vec<Scope>), String> {
        let mut scopes = Scope::named(&self.state, name)?;
        if let Some(wanted) = &query.subscriber {
            for scope in &mut scopes {
                scope.members.retain(|member| member.is_called(wanted));
            }
            scopes.retain(|scope| !scope.members.is_empty());
            if scopes.is_empty() {
                return Err(format!("{}/{} has no subscriber {wanted}", name.0, name.1));
            }
        }
        Ok((Search::new(&self.state, &self.subscribers, query, out)?, scopes))
    }
}

async fn in_time(reports: impl Future<Output = Vec<SubscriberReport>>) -> Answer {
    let late = |_| Answer::Failed("the broker did not answer in time".to_owned());
    timeout(REPORT_DEADLINE, reports).await.map_or_else(late, Answer::Subscribers)
}
