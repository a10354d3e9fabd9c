package sparkplug

import (
	"github.com/mqdrill/mqdrill/specs/sparkplug/internal/rules"
)

var _ = describe("6.4.14 Template", func() {
	monitoredBirths("templates/definition", "defines its templates in the NBIRTH", "template definition",
		rules.TemplateFlagged, rules.DefinitionFlag, rules.DefinitionNoRef, rules.DefinitionInBirth)
	monitoredBirths("templates/instance", "makes each instance refer to a definition, and match it", "template instance",
		rules.InstanceFlag, rules.InstanceRef, rules.InstanceDefined, rules.MembersDefined, rules.MembersComplete)
	monitoredBirths("templates/version", "writes a template's version as text", "template with a version", rules.TemplateVersion)
	monitoredBirths("templates/parameters", "names and types a template's parameters", "template parameters",
		rules.ParameterNamed, rules.ParameterNameText, rules.ParameterTyped, rules.ParameterTypeWidth, rules.ParameterTypeKnown, rules.ParameterScalar)
	monitoredBirths("templates/instance-parameters", "gives an instance only the parameters of its definition", "instance with parameters", rules.ParametersDefined)
})
