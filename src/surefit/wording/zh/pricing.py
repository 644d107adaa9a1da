"""Premiums, workbooks, scorecards and drift."""

PHRASES = {
    "A thin cell has under {} events, and would have at the average rate too.": (
        "数据稀少的格子，事件数不足 {}，按平均发生率计算也不足。"
    ),
    "A weight of evidence is positive where the event is rarer than on average.": (
        "事件比平均水平少见时，证据权重为正。"
    ),
    "Between a number's listed values, the logarithm is interpolated.": (
        "数值介于所列各值之间时，按对数插值。"
    ),
    "Chance of the event": "事件概率",
    "Exposure ({})": "风险暴露（{}）",
    "Fill in": "请填写",
    "Frequency": "索赔频率",
    "From": "下限（含）",
    "Information values: {}.": "信息值：{}。",
    "Leave a value empty where it is missing. An error means that it has no row.": (
        "缺失的值请留空。出现错误，表示表中没有该值。"
    ),
    "Loading": "附加系数",
    "The {:g}% intervals are against the base.": ("{:g}% 置信区间均相对于基准。"),
    "No bands were found for {}, so it has no effect.": "{} 未能分出区间，因此没有效应。",
    "Over": "下限（不含）",
    "PSI is the population stability index, in which gaps are a band. Under 0.1 is usually "
    "read as stable, and over 0.25 as a shift. The other columns are shares of the new rows.": (
        "PSI 为群体稳定性指数，缺失值单列一组。通常低于 0.1 视为稳定，高于 0."
        "25 视为偏移。其余各列为在新数据中的占比。"
    ),
    "Poisson's": "泊松偏差",
    "Prediction": "预测值",
    "Row": "行",
    "Score": "总分",
    "Severity": "案均赔款",
    "The PSI of the predictions is {:.3f}.": "预测值的 PSI 为 {:.3f}。",
    "The base rate includes a loading of {:.6g}.": "基准费率已含附加系数 {:.6g}。",
    "The deviance is {}, so that it compares between models.": (
        "为便于在模型之间比较，偏差采用{}。"
    ),
    "The model does not name the rare levels of {}, so new levels are the rise in the share "
    "of those without a name.": (
        "模型未记录 {} 的罕见水平，因此“新水平”是未记录水平占比的增加量。"
    ),
    "The other rate is that of {}, which is taken for {}.": ("对比费率来自 {}，该列视为{}。"),
    "The other rate is that of {}.": "对比费率来自 {}。",
    "The response chose the bands of {}. So they get no p-values, their intervals are too "
    "narrow, and AIC flatters the model. Judge it on other rows, or by cross-validation.": (
        "{} 的分箱依据因变量选定，因此不给出 P 值，其置信区间偏窄，AIC 也偏乐观"
        "。请用其他数据或交叉验证来评价模型。"
    ),
    "The training rows had their gaps imputed, so every gap counts as drift.": (
        "训练数据的缺失值已插补，因此任何缺失都计为偏移。"
    ),
    "This policy": "本保单",
    "Under": "上限（不含）",
    "Up to": "上限（含）",
    "Weights of evidence": "证据权重",
    "With so few rows, chance alone can give a PSI of {:.2f}.": (
        "行数较少，仅凭偶然 PSI 即可达到 {:.2f}。"
    ),
    "a rate": "费率",
    "amount paid": "已付赔款",
    "any": "全部",
    "at a power of 1.5": "幂参数为 1.5 的偏差",
    "each row's amount": "每行的金额",
    "high": "高",
    "low": "低",
    "thin": "数据稀少",
    "{} is taken for a score, on which the {} end is the riskier. Its rate is the model's at "
    "the same rank.": ("{} 视为评分，分值越{}风险越大。其对比费率取模型在相同名次上的预测值。"),
    "{} that lack it are left out.": "缺少该值的 {} 未计入。",
    "{}, rescaled": "{}（已按比例调整）",
    "{} is compared with the severity's own rows.": "{} 是与案均赔款模型自身的数据比较的。",
    "Those predictions are the frequency's.": "上述预测值指索赔频率。",
    "Unrounded": "未取整",
    "{} that one model cannot score are left out.": "有 {} 因其中一个模型无法预测而未计入。",
    "Quote": "报价",
    "Lookups": "查找表",
    "Thin": "数据量",
    "New levels": "新水平",
    "Out of range": "超出范围",
    "the response chose the bands": "分箱依据因变量选定",
    "bands chosen by the response": "分箱依据因变量选定",
    "{} (severity)": "{}（案均赔款）",
    "Rate": "发生率",
}
