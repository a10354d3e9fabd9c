package specs

// InGroup marks a spec of multicast. It is meant only for a target whose URL names an interface,
// and runs on a clean link, beside no other of its kind.
func (t Traits) InGroup() Traits { t.Multicast = true; return t.Holds("group").CleanLink() }

// groupPlaceholders adds {group} and {interface} for a client that we listen for on a port.
func (t *Target) groupPlaceholders(vars map[string]string, port uint16) map[string]string {
	if t.Group.Named() {
		vars["group"], vars["interface"] = t.Group.At(port).String(), t.Group.Interface
	}
	return vars
}

// DialGroup connects the mailbox to a server in such a way that [netem.SendToGroup] reaches the
// target's group. If it joins the group, it also hears what that server sends there.
func (m *Mailbox[P]) DialGroup(label string, joins bool) {
	e := m.s.Target.Endpoint
	e.Group = m.s.Target.Group
	e.Group.SendOnly = !joins
	c, err := m.s.DialEndpoint(e, label, m)
	if err != nil {
		m.s.Inconclusive("%v", err)
	}
	m.Conn = c
}
