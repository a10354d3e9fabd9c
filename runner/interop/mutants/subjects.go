package main

import "regexp"

// subject is somebody else's server, as Debian packages its source.
type subject struct {
	name, debian string
	// files hold its protocol code. What binds sockets or reads the configuration is left as it is.
	files []string
	// script runs in the source, compiles with $CFLAGS, links with $LDFLAGS, and leaves ./server.
	script string
	// setups are the ways in which it is run. A spec runs under the first in which it is judged.
	setups []setup
}

// setup is one configuration of a subject. In its texts, {port} is the server's port.
type setup struct {
	name    string
	url     string
	args    []string
	files   map[string]string
	profile string
	// timing is added to the profile's.
	timing string
	// again matches the specs that it runs although an earlier setup has judged them.
	again *regexp.Regexp
}

var subjects = []subject{mosquitto, libcoap}

var mosquitto = subject{
	name: "mosquitto", debian: "mosquitto",
	files: []string{
		"src/context.c", "src/database.c", "src/handle_auth.c", "src/handle_connect.c", "src/handle_disconnect.c", "src/handle_publish.c",
		"src/handle_subscribe.c", "src/handle_unsubscribe.c", "src/keepalive.c", "src/property_broker.c", "src/read_handle.c", "src/retain.c",
		"src/send_connack.c", "src/send_suback.c", "src/send_unsuback.c", "src/session_expiry.c", "src/subs.c", "src/topic_tok.c", "src/will_delay.c",
		"lib/alias_mosq.c", "lib/handle_ping.c", "lib/handle_pubackcomp.c", "lib/handle_pubrec.c", "lib/handle_pubrel.c", "lib/packet_datatypes.c",
		"lib/packet_mosq.c", "lib/property_mosq.c", "lib/send_disconnect.c", "lib/send_mosq.c", "lib/send_publish.c", "lib/utf8_mosq.c",
		"lib/util_mosq.c", "lib/util_topic.c", "lib/will_mosq.c",
	},
	script: `make -C src mosquitto CFLAGS="$CFLAGS" LDFLAGS="$LDFLAGS" WITH_TLS=no WITH_TLS_PSK=no WITH_BRIDGE=no WITH_PERSISTENCE=no \
		WITH_SYS_TREE=no WITH_CONTROL=no WITH_CJSON=no WITH_MEMORY_TRACKING=no && cp src/mosquitto server`,
	setups: []setup{
		mosquittoWith("open", "allow_anonymous true\n", "fixtures: {root_wildcard: true}\n", "^$"),
		mosquittoWith("guarded", "password_file passwords\nacl_file acl\nallow_zero_length_clientid false\n",
			"credentials: {username: tester, password: first-secret}\n"+
				"fixtures: {topic_prefix: lab, denied_topic: plant/valve, second_username: colleague, second_password: second-secret}\n", "^$"),
		mosquittoWith("limited", "allow_anonymous true\nmax_qos 1\nretain_available false\nmax_topic_alias 0\nmax_packet_size 2000\nmax_keepalive 30\n", "", "^mqtt5/(connack|retain)/"),
	},
}

func mosquittoWith(name, settings, profile, again string) setup {
	return setup{
		name: name, url: "mqtt://127.0.0.1:{port}", args: []string{"-c", "mosquitto.conf"}, profile: profile, again: regexp.MustCompile(again),
		files: map[string]string{
			"mosquitto.conf": "user root\nlog_dest none\nset_tcp_nodelay true\nlistener {port} 127.0.0.1\n" + settings,
			"passwords":      "tester:first-secret\ncolleague:second-secret\n",
			"acl":            "user tester\ntopic lab/#\ntopic $mqdrill/#\nuser colleague\ntopic #\n",
		},
	}
}

var libcoap = subject{
	name: "libcoap", debian: "libcoap3",
	files: []string{"src/block.c", "src/coap_async.c", "src/coap_option.c", "src/encode.c", "src/net.c", "src/pdu.c", "src/resource.c", "src/uri.c"},
	// With three resends in place of four, a back-off takes 45 s and not 93 s.
	script: `sed -i 's/\(define COAP_DEFAULT_MAX_RETRANSMIT\).*/\1 3/' include/coap3/coap_session.h &&
		CFLAGS= LDFLAGS= ./configure --disable-shared --disable-documentation --disable-dtls --disable-dependency-tracking &&
		cc $CFLAGS -DNDEBUG -D_GNU_SOURCE -I. -Iinclude -Iinclude/coap3 -o server examples/coap-server.c $(ls src/*.c | grep -v riot) $LDFLAGS`,
	setups: []setup{libcoapOver("udp", "coap"), libcoapOver("tcp", "coap+tcp")},
}

func libcoapOver(name, scheme string) setup {
	return setup{
		name: name, url: scheme + "://127.0.0.1:{port}", args: []string{"-A", "127.0.0.1", "-p", "{port}", "-d", "500", "-v", "0"},
		profile: "fixtures: {creatable_path: /}\n", timing: "max_retransmit: 3", again: regexp.MustCompile("."),
	}
}
