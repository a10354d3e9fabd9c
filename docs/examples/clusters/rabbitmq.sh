#!/bin/sh
# Runs a command beside a three-node RabbitMQ 4, which the profiles in this folder start, and removes the nodes' data afterwards:
#   ./rabbitmq.sh mqdrill explore -p rabbitmq-quorum.yaml --disrupt kill
# It needs Linux, and rabbitmq-server and epmd on the PATH. All runs in a network of its own, in which node N has the address 127.0.0.1N.
set -eu

# partition adds or deletes the rules that drop what passes between one node and the others.
partition() {
	for other in 1 2 3; do
		[ "$other" = "$2" ] && continue
		ip rule "$1" pref 1 from "127.0.0.1$2" to "127.0.0.1$other" blackhole
		ip rule "$1" pref 1 from "127.0.0.1$other" to "127.0.0.1$2" blackhole
	done
}

node() {
	address=127.0.0.1$1 home=$CLUSTER_DATA/$1
	mkdir -p "$home"
	cat >"$home/rabbitmq.conf" <<-CONF
		listeners.tcp.1 = 127.0.0.1:567$1
		mqtt.listeners.tcp.1 = 127.0.0.1:188$1
		stomp.listeners.tcp.1 = 127.0.0.1:6161$1
		distribution.listener.interface = $address
		cluster_formation.peer_discovery_backend = classic_config
		cluster_formation.classic_config.nodes.1 = one@127.0.0.11
		cluster_formation.classic_config.nodes.2 = two@127.0.0.12
		cluster_formation.classic_config.nodes.3 = three@127.0.0.13
		net_ticktime = 10
		log.console = true
		log.file = false
	CONF
	echo '[rabbitmq_mqtt,rabbitmq_stomp].' >"$home/plugins"
	echo "[{kernel, [{inet_dist_connect_options, [{ip, {127,0,0,1$1}}]}]}]." >"$home/advanced.config"
	name=$(echo one two three | cut -d' ' -f"$1")
	HOME=$CLUSTER_DATA RABBITMQ_NODENAME=$name@$address RABBITMQ_USE_LONGNAME=true RABBITMQ_DIST_PORT=2567$1 \
		RABBITMQ_CONF_ENV_FILE=/dev/null RABBITMQ_CONFIG_FILE=$home/rabbitmq.conf RABBITMQ_ADVANCED_CONFIG_FILE=$home/advanced.config \
		RABBITMQ_ENABLED_PLUGINS_FILE=$home/plugins RABBITMQ_MNESIA_BASE=$home/data RABBITMQ_LOG_BASE=$home/log \
		RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS='+S 2:2 +sbwt none +sbwtdcpu none +sbwtdio none' RABBITMQ_SCHEDULER_BIND_TYPE=u \
		exec rabbitmq-server
}

inside() {
	ip link set lo up
	ip rule add pref 2 lookup local # behind the rules of a partition
	ip rule del pref 0
	(umask 377 && echo cluster >"$CLUSTER_DATA/.erlang.cookie")
	epmd &
	trap 'kill $!; rm -rf "$CLUSTER_DATA"' EXIT
	trap : INT # the command ends in good order
	"$@"
}

if [ -z "${CLUSTER_DATA:-}" ]; then
	CLUSTER=$(realpath "$0") CLUSTER_DATA=$(mktemp -d)
	export CLUSTER CLUSTER_DATA
	exec unshare --map-root-user --net "$CLUSTER" inside "$@"
fi
"$@"
