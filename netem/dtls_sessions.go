package netem

import (
	"sync"
	"time"

	"github.com/pion/dtls/v3"
)

// How many sessions a DTLS listener keeps for resumption, and for how long.
const (
	maxSessions     = 1 << 14
	sessionLifetime = 24 * time.Hour
)

// sessionCache is a listener's [dtls.SessionStore]. When it is full, any one session makes room.
type sessionCache struct {
	mu       sync.Mutex
	sessions map[string]cachedSession
}

type cachedSession struct {
	dtls.Session
	made time.Time
}

func (c *sessionCache) Set(id []byte, s dtls.Session) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sessions == nil {
		c.sessions = map[string]cachedSession{}
	}
	for other := range c.sessions {
		if len(c.sessions) < maxSessions {
			break
		}
		delete(c.sessions, other)
	}
	c.sessions[string(id)] = cachedSession{s, time.Now()}
	return nil
}

func (c *sessionCache) Get(id []byte) (dtls.Session, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.sessions[string(id)]; time.Since(s.made) < sessionLifetime {
		return s.Session, nil
	}
	return dtls.Session{}, nil
}

func (c *sessionCache) Del(id []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.sessions, string(id))
	return nil
}
