package lwm2m

// The requirements that one message or payload can break. LWM2M10 is the
// specification of 1.0, and LWM2M12 is Core 1.2.2.
const (
	RuleCoAP          = "LWM2M10-8.1-1"
	RuleConfirmable   = "LWM2M10-8.2-1"
	RuleContentFormat = "LWM2M10-6.4-2"

	RuleEndpoint       = "LWM2M10-5.3.1-2"
	RuleLifetime       = "LWM2M10-5.3.1-3"
	RuleVersion        = "LWM2M10-5.3.1-4"
	RuleNoSecurity     = "LWM2M10-5.3.1-6"
	RuleMandatory      = "LWM2M10-5.3.1-7"
	RuleLinks          = "LWM2M10-5.3.1-8"
	RuleBinding        = "LWM2M10-5.3.1.1-1"
	RuleUpdateSecurity = "LWM2M10-5.3.2-4"
	RuleAlternatePath  = "LWM2M10-8.2.2-1"
	RulePreferred      = "LWM2M12-6.1.7.1-1"
	RuleSendFormat     = "LWM2M12-6.4.6-1"

	RuleThresholds = "LWM2M10-5.1.2-8"
	RuleAttribute  = "LWM2M10-5.4.4-3"
	RuleArguments  = "LWM2M10-5.4.5-3"

	RuleSingular    = "LWM2M10-6.4.1-1"
	RuleTLV         = "LWM2M10-6.4.3-1"
	RuleMultipleTLV = "LWM2M10-6.4.3-3"
	RuleJSON        = "LWM2M10-6.4.4-1"
	RuleCBOR        = "LWM2M12-7.5.3-1"
	RuleLwM2MCBOR   = "LWM2M12-7.5.4-1"
	RuleSenMLJSON   = "LWM2M12-7.5.6-1"
	RuleSenMLCBOR   = "LWM2M12-7.5.7-1"

	RuleString  = "LWM2M10-C-1"
	RuleInteger = "LWM2M10-C-2"
	RuleFloat   = "LWM2M10-C-3"
	RuleBoolean = "LWM2M10-C-4"
	RuleOpaque  = "LWM2M10-C-5"
	RuleObjlnk  = "LWM2M10-C-6"
)
