#!/bin/sh
# Runs a command as a machine of its own: own network, mounts, processes and cgroups, and no way out.
# Usage: sandbox.sh STATE_DIRECTORY COMMAND..., with the cgroups to join in $CGROUPS.
# When this process dies, the kernel ends everything inside, and its mounts and links go too.
set -eu

if [ $$ -ne 1 ]; then
  for cgroup in $CGROUPS; do echo $$ >"$cgroup/cgroup.procs"; done
  exec unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc sh "$0" "$@"
fi

state=$1
shift
cd "$state"

# The kubelet needs shared mounts. `unshare` made the tree private first, so nothing reaches the host.
mount --make-rshared /
mount -t tmpfs tmpfs /run
for directory in /var/lib /var/log; do
  mkdir -p ".$directory"
  mount --bind ".$directory" $directory
done

# Mounted again, each hierarchy starts at our own cgroup, so the kubelet's land below it.
hierarchies=$(grep -E '^cgroup2? /sys/fs/cgroup/' /proc/mounts)
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
echo "$hierarchies" | while read -r _ directory type options _; do
  mkdir "$directory"
  mount -t "$type" -o "$options" cgroup "$directory"
done

# The kubelet would set these for the whole machine. It finds them as it wants them.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file=$(mktemp -p /run)
  echo "${setting#*=}" >"$file"
  mount --bind "$file" "/proc/sys/${setting%=*}"
done

# The bridge's address is the node's, and the pods' gateway and name server.
hostname node
ip link set lo up
ip link add cni0 address 02:00:00:00:00:01 type bridge
ip address add 10.244.0.1/24 dev cni0
ip link set cni0 up
ip route add 10.96.0.0/16 dev cni0
echo 1 >/proc/sys/net/ipv4/ip_forward
echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables

# Not `exec`: as process 1, the shell reaps containerd's orphaned shims.
"$@"
exit $?
